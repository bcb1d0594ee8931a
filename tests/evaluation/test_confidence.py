from unposed3d.evaluation import confidence
from unposed3d.evaluation.results import Job


def test_a_degraded_photo_gets_less_confidence_and_more_error(shared_data, monkeypatch):
    monkeypatch.setattr(confidence, "TRIALS", ((2, False), (1, True), (1, True)))
    summary = confidence.run(Job(shared_data / "turntable/train", every=130)).summary
    assert summary["clean"]["confidence"] > summary["degraded"]["confidence"]
    assert summary["clean"]["lpips"] < summary["degraded"]["lpips"]
    assert summary["all"]["correlation"] > 0.3
