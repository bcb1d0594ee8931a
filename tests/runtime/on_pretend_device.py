"""Runs the product on the pretend accelerator. Started by test_devices.py, with TRITON_INTERPRET=1."""

import copy
from dataclasses import replace
from importlib.util import find_spec
from unittest.mock import Mock

import pytest
import torch
from torch.testing import assert_close

from tests.render.scenes import gradients, random_cameras, random_splats, stacked, with_gradients
from tests.runtime import pretend
from unposed3d import reconstruct
from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.losses import Lpips, ssim
from unposed3d.model.camera_head import LENS_FEATURES
from unposed3d.model.weights import load_model
from unposed3d.render import backends, composite, gpu, project, render
from unposed3d.runtime.devices import current_device, use_device
from unposed3d.training.config import Schedule
from unposed3d.training.loop import Trainer, make_accelerator


@pytest.fixture(scope="module")
def accelerator():
    return pretend.install()


@pytest.fixture(autouse=True)
def device(accelerator):
    torch.manual_seed(0)
    with accelerator:
        found = use_device("auto")
        pretend.operations.clear()
        yield found


def test_the_accelerator_is_chosen_and_refuses_mixed_tensors(device):
    assert current_device() == device == torch.device("pretend:0")
    with pytest.raises(RuntimeError, match="two devices"):
        torch.ones(2, device=device) + torch.ones(2)


def test_a_photo_gives_the_same_car():
    found = reconstruct(DEMO_PICTURE, refine=False)
    assert pretend.operations["convolution"] > 80  # DETR, SAM, DINOv2 and the painter
    assert found.splats.means.is_cpu
    use_device("cpu")
    right = reconstruct(DEMO_PICTURE, refine=False)
    assert_close(
        [found.length, found.width, found.height], [right.length, right.width, right.height], rtol=0.02, atol=0
    )
    assert (found.splats.colors.mean(0) - right.splats.colors.mean(0)).abs().max() < 0.02


def drawn(splats, cameras, background):
    """Images and gradients from `render`, and from its two halves with other colours."""
    splats, cameras, inputs = with_gradients(splats, cameras)
    whole = stacked(render(splats, cameras, background))
    halves = stacked(composite(replace(project(splats, cameras), colors=splats.colors), background))
    assert whole.device == halves.device == splats.means.device
    images = torch.stack([whole, halves]).cpu()
    return [images, *(gradient.cpu() for gradient in gradients(images, inputs).values())]


@pytest.mark.parametrize("has_compositor", [False, True])
def test_tensors_from_either_device_are_drawn_alike(device, monkeypatch, has_compositor):
    splats, cameras, background = random_splats(20, degree=1), random_cameras(2, width=9, height=8), torch.rand(3)
    right = drawn(splats, cameras, background)
    launches, launch = [], gpu.bridge._launch

    def interpret(name, order, *tensors, **constants):
        launches.append(name)
        order = replace(order, starts=order.starts.inner, entries=order.entries.inner, records=order.records.inner)
        launch(name, order, *(tensor.inner for tensor in tensors), **constants)

    if has_compositor:
        if not find_spec("triton"):
            pytest.skip("needs Triton")
        monkeypatch.setattr(backends, "TRITON_DEVICE", device.type)
        monkeypatch.setattr(gpu.bridge, "_launch", interpret)
        assert backends.triton_works(device)
        launches.clear()
    there = replace(
        cameras, world_to_camera=cameras.world_to_camera.to(device), intrinsics=cameras.intrinsics.to(device)
    )
    for scene in [(splats, cameras, background), (splats.map(lambda x: x.to(device)), there, background.to(device))]:
        assert_close(drawn(*scene), right, atol=1e-2, rtol=1e-3)
    assert len(launches) == 8 * has_compositor  # one for each pass over a whole batch


def test_a_scene_too_large_for_the_card_is_drawn_on_the_cpu(device, monkeypatch):
    splats, cameras, too_large = random_splats(20), random_cameras(), Mock(side_effect=torch.OutOfMemoryError)
    right = drawn(splats, cameras, 0.5)
    monkeypatch.setattr(backends, "TRITON_DEVICE", device.type)
    monkeypatch.setattr(backends, "triton_works", lambda _: True)
    monkeypatch.setattr(gpu, "sort_splats", too_large)
    assert_close(drawn(splats, cameras, 0.5), right, atol=1e-2, rtol=1e-3)
    assert too_large.call_count == 2


class Matching:
    """A step like the real ones: the network, the renderer and the image losses, on data from the CPU."""

    def __init__(self):
        self.lpips = Lpips(stages=2)

    def losses(self, network, batch, progress):
        inputs = torch.randn(batch, 1, *network.aggregator.places.shape[1:2], 512), torch.randn(batch, 1, LENS_FEATURES)
        prediction, (_, heading) = network(*inputs), network.locate(*inputs)
        image = render(prediction.splats(prediction.size), random_cameras(batch, 1, width=16, height=16)).color[:, 0]
        terms = {"lpips": self.lpips(image, image.flip(-1)), "ssim": -ssim(image, image.flip(-1)), "heading": heading}
        return {name: term.mean() for name, term in terms.items()}

    def report(self, network):
        return {"loss": float(sum(self.losses(network, 1, 1).values()))}, torch.zeros(3, 4, 4)


def test_training_steps_resumes_and_saves(device, tmp_path):
    model, objective = copy.deepcopy(load_model()).requires_grad_(), Matching()
    for steps in (1, 2):
        schedule = Schedule(steps=steps, batch=1, learning_rate=0.01, weight_decay=0)
        trainer = Trainer(make_accelerator(), model.network, schedule, tmp_path)
        assert trainer.step == steps - 1
        trainer.run(objective, seed=0)
    assert pretend.operations["convolution_backward"]
    model.save(tmp_path / "model.safetensors")
    before, after = (each.network.decoder.mlp[1].weight for each in (load_model(), load_model(tmp_path)))
    assert before.device == after.device == device
    assert not torch.equal(before, after)
