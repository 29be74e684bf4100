"""Trains a custom network with its own loss on rfprint's windows, augmentation and layers."""

import rfprint
import rfprint.torch as rt
import torch
from torch import Tensor, nn

DEVICE_COUNT, STEP_COUNT, BATCH_SIZE = 4, 60, 128


def load_windows(location: int) -> tuple[Tensor, Tensor]:
    """Returns complex windows of shape (packet_count, length), and each one's device index."""
    capture = rfprint.simulate(DEVICE_COUNT, frames=100, location=location)
    packets = rfprint.detect(capture.samples, capture.rate)
    packets = packets[packets.encode("device")[0] >= 0]  # Frames with a valid sender address.
    return torch.tensor(packets.windows(cfo="keep")), torch.tensor(packets.encode("device")[0])


class CosineClassifier(nn.Module):
    """Returns the cosine between a window's embedding and each device's learned direction."""

    def __init__(self) -> None:
        super().__init__()
        self.augment: nn.Module = rt.TgnChannel("B")
        blocks = [rt.ComplexConvBlock(i, o, 7) for i, o in ((1, 16), (16, 32), (32, 64))]
        self.features = nn.Sequential(nn.Unflatten(1, (1, -1)), *blocks, rt.Magnitude())
        self.embed = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(64 * 42), nn.Linear(64 * 42, 32))
        self.directions = nn.Parameter(torch.randn(DEVICE_COUNT, 32))

    def forward(self, x: Tensor) -> Tensor:
        embeddings = nn.functional.normalize(self.embed(self.features(self.augment(x))))
        return embeddings @ nn.functional.normalize(self.directions).T


def compute_margin_loss(cosines: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy in which the true device's cosine must win by a margin."""
    margins = 0.2 * nn.functional.one_hot(labels, DEVICE_COUNT)
    return nn.functional.cross_entropy(16 * (cosines - margins), labels)


def train(network: nn.Module, x: Tensor, labels: Tensor, step_count: int = STEP_COUNT) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    for batch in torch.randint(len(x), (step_count, BATCH_SIZE)):
        optimizer.zero_grad()
        compute_margin_loss(network(x[batch]), labels[batch]).backward()
        optimizer.step()


if __name__ == "__main__":
    torch.manual_seed(0)
    classifier = CosineClassifier()
    train(classifier, *load_windows(location=0))
    test_windows, test_labels = load_windows(location=1)
    is_correct = classifier.eval()(test_windows).argmax(1) == test_labels
    print(f"accuracy at another location: {is_correct.float().mean():.1%}")
