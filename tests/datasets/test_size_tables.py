import pytest

from tests.datasets.writers import write
from unposed3d import InputError
from unposed3d.datasets.catalogue import read_catalogue

HEADER = "MAKE,MODEL,MYR,OL,OW,OH \n"


def sizes(folder, name, text):
    write(folder / "photos/Models.CSV", "photo;model\n1.jpg;Acura MDX SUV 2012")
    write(folder / "specs" / name, text)
    return [model.size.tolist() for model in read_catalogue(folder / "photos", folder / "specs")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("2012.csv", HEADER + "ACURA,MDX 4DR,10,485,199,173\nACURA,MDX LONG,10,N/A,,"),
        ("2012.CSV", HEADER + "ACURA,MDX 4DR,2010.0,485.0,199.0,173.0"),
        ("2012.csv", HEADER.replace(",", ";") + "ACÚRA;MDX 4DR;10;485,0;199,0;173,0"),
    ],
)
def test_a_size_table_is_read_as_spreadsheets_save_it(tmp_path, name, text):
    assert sizes(tmp_path, name, text) == [pytest.approx([4.85, 1.99, 1.73])]


@pytest.mark.parametrize(
    ("name", "row", "cause"),
    [("a.csv", "ACURA,MDX,10,4850,1990,1730", "line 2.*centimetres"), ("a.xlsx", "", r"no \.csv table")],
)
def test_a_size_table_that_would_be_lost_is_refused(tmp_path, name, row, cause):
    with pytest.raises(InputError, match=cause):
        sizes(tmp_path, name, HEADER + row)
