import pytest
import torch

from unposed3d.asset.category import category_of
from unposed3d.body import template


def body(size, roofline):
    """The template at this size, with its top pressed down to `roofline(share of the length from the nose)`."""
    shape = template().stretched(torch.tensor(size) / template().size)
    x, _, z = shape.shell.unbind(-1)
    z.copy_(torch.minimum(2 * z, size[2] * roofline(0.5 - x / size[0])))
    return shape


@pytest.mark.parametrize(
    ("size", "nose", "tail", "category"),
    [
        ((4.7, 1.8, 1.45), 0.3, 0.75, "car"),
        ((4.7, 1.9, 1.8), 0.3, 1.0, "car"),
        ((4.9, 1.9, 1.9), 0.15, 1.0, "van"),
        ((5.9, 2.0, 2.5), 0.3, 1.0, "van"),
        ((5.8, 2.0, 1.9), 0.3, 0.65, "pickup"),
    ],
)
def test_the_roofline_tells_the_category(size, nose, tail, category):
    assert category_of(body(size, lambda along: torch.where((along > nose) & (along < tail), 1.0, 0.65))) == category
