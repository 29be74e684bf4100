"""rfprint's kernels as PyTorch operators, and its networks as modules. See docs/pytorch.md."""

from .functional import (
    bispectrum,
    cfar,
    complex_batch_norm,
    complex_conv1d,
    complex_conv_block,
    gradient_reversal,
    magnitude,
    mod_relu,
    power_spectrum,
    stft,
    tgn_channel,
    triplet_loss,
)
from .layers import (
    ComplexBatchNorm1d,
    ComplexConv1d,
    ComplexConvBlock,
    GradientReversal,
    Magnitude,
    ModReLU,
    TgnChannel,
    TripletLoss,
)
from .networks import ComplexResNet, TripletDann

__all__ = [
    "ComplexBatchNorm1d",
    "ComplexConv1d",
    "ComplexConvBlock",
    "ComplexResNet",
    "GradientReversal",
    "Magnitude",
    "ModReLU",
    "TgnChannel",
    "TripletDann",
    "TripletLoss",
    "bispectrum",
    "cfar",
    "complex_batch_norm",
    "complex_conv1d",
    "complex_conv_block",
    "gradient_reversal",
    "magnitude",
    "mod_relu",
    "power_spectrum",
    "stft",
    "tgn_channel",
    "triplet_loss",
]
