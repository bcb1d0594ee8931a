"""One round of the plate finder's training."""

import torch
import torch.nn.functional as F

BATCH = 24
MATRIX_RATE, OTHER_RATE, MOMENTUM, DECAY = 0.012, 0.006, 0.9, 0.03
PLATE_WEIGHT = 2.0
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


def plate_loss(logits, cover, known, suspect_odds):
    """Most photos have plates without a label, so unknown places with `suspect_odds` count for little."""
    odds = logits.sigmoid()
    suspect = F.max_pool2d((odds > suspect_odds).float(), 5, 1, 2)
    weight = torch.maximum(known, 1 - 0.9 * suspect)
    entropy = F.binary_cross_entropy_with_logits(logits, cover, weight, pos_weight=torch.tensor(PLATE_WEIGHT))
    shared, total = (weight * odds * cover).sum((1, 2, 3)), (weight * (odds.square() + cover.square())).sum((1, 2, 3))
    dice = (1 - 2 * shared / (total + 1)) * (cover.sum((1, 2, 3)) > 1)  # counts a small plate as much as a large one
    return 5 * entropy + dice.mean()


def _orthogonalized(update):
    """Muon's step. PyTorch's own takes no convolutions, and works in bfloat16, which many processors lack."""
    matrix, (a, b, c) = update.flatten(1) / (update.norm() + 1e-7), NEWTON_SCHULZ
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix.view(update.shape)


def train_round(network, patches, steps, last_rate, suspect_odds):
    """The learning rate falls in a straight line, to the share `last_rate`."""
    matrices = {weight: torch.zeros_like(weight) for weight in network.parameters() if weight.ndim > 1 < len(weight)}
    adam = torch.optim.Adam([weight for weight in network.parameters() if weight not in matrices], fused=True)
    network.train()
    losses = []
    for step in range(steps):
        rate = min((step + 1) / 20, 1 - (1 - last_rate) * step / steps)
        images, cover, known = patches.batch(BATCH)
        loss = plate_loss(network(images), cover, known, suspect_odds)
        network.zero_grad()
        loss.backward()
        adam.param_groups[0]["lr"] = rate * OTHER_RATE
        adam.step()
        with torch.no_grad():
            for weight, momentum in matrices.items():
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                update = _orthogonalized(weight.grad.lerp(momentum, MOMENTUM))
                weight.sub_(update + DECAY * weight, alpha=rate * MATRIX_RATE)
        losses.append(loss.item())
        if (step + 1) % 100 == 0:
            print(f"step {step + 1} of {steps}: loss {sum(losses[-100:]) / 100:.3f}", flush=True)
    network.eval()
