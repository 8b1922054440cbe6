#!/usr/bin/env python3
"""Turns the ASVspoof 2021 organisers' LFCC-LCNN checkpoint into an ONNX file. Needs PyTorch.

The checkpoint is la_trained_network.pt, from pre_trained_LA_LFCC-LCNN.zip on asvspoof.org. It holds
only weights, so this file restates the network. The switches choose among ways to write the same
arithmetic, since exports of one model differ in just such ways.
"""

# PyTorch is optional, and without it mypy cannot see the base class.
# mypy: allow-subclassing-any

import argparse
import math
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

CLIP_SAMPLES = 63840
FRAME, HOP, DFT_LENGTH, BINS = 320, 160, 1024, 256
PRE_EMPHASIS = 0.97
LOG_FLOOR = torch.finfo(torch.float32).eps
# The positions of the convolutions among the checkpoint's layers, and of those that are pooled.
CONVOLUTIONS = (0, 3, 6, 10, 13, 16, 19, 22, 25)
POOLED = (0, 6, 13, 25)

Weights = Mapping[str, Tensor]


def weights_under(weights: Weights, prefix: str) -> dict[str, Tensor]:
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in weights.items()
        if name.startswith(prefix)
    }


def delta(features: Tensor) -> Tensor:
    """Each frame's successor less its predecessor, with the end frames repeated."""
    padded = torch.cat([features[:, :1], features, features[:, -1:]], dim=1)
    return padded[:, 2:] - padded[:, :-2]


class Lfcc(nn.Module):
    """[1, samples] to [1, frames, 60]."""

    def __init__(self, weights: Weights, spectrum: str) -> None:
        super().__init__()
        self.spectrum = spectrum
        window = torch.hamming_window(FRAME, dtype=torch.float64)
        turns = torch.outer(torch.arange(BINS), torch.arange(FRAME)).double() / DFT_LENGTH
        basis = torch.cat([torch.cos(math.tau * turns), torch.sin(math.tau * turns)]) * window
        self.window = window.float()
        self.basis = basis.float()
        self.filterbank = weights["lfcc_fb"]
        self.dct = weights["l_dct.weight"].T.contiguous()

    def power(self, signal: Tensor) -> Tensor:
        if self.spectrum == "stft":
            # The older exporter cannot write complex tensors, and the newer one insists on them.
            as_complex = torch.compiler.is_compiling()
            bins = torch.stft(
                signal,
                DFT_LENGTH,
                HOP,
                FRAME,
                self.window,
                pad_mode="constant",
                return_complex=as_complex,
            )
            parts = torch.view_as_real(bins) if as_complex else bins
            return parts.pow(2).sum(-1).transpose(1, 2)[:, :, :BINS]
        padded = functional.pad(signal, (FRAME // 2, FRAME // 2))
        if self.spectrum == "conv":
            parts = functional.conv1d(padded[:, None], self.basis[:, None], stride=HOP)
            parts = parts.transpose(1, 2)
        else:
            starts = torch.arange(0, padded.shape[1] - FRAME + 1, HOP)
            parts = padded[:, starts[:, None] + torch.arange(FRAME)] @ self.basis.T
        real, imaginary = parts[:, :, :BINS], parts[:, :, BINS:]
        return real * real + imaginary * imaginary

    def forward(self, waveform: Tensor) -> Tensor:
        emphasised = waveform[:, 1:] - PRE_EMPHASIS * waveform[:, :-1]
        power = self.power(torch.cat([waveform[:, :1], emphasised], dim=1))
        cepstrum = torch.log10(power @ self.filterbank + LOG_FLOOR) @ self.dct
        energy = torch.log10((power / DFT_LENGTH).sum(2, keepdim=True) + LOG_FLOOR)
        features = torch.cat([energy, cepstrum[:, :, 1:]], dim=2)
        slopes = delta(features)
        return torch.cat([features, slopes, delta(slopes)], dim=2)


class Block(nn.Module):
    """A convolution and the greater of its two halves, then perhaps a pool and a batch norm."""

    def __init__(self, weights: Weights, position: int, halves: str) -> None:
        super().__init__()
        self.halves = halves
        outputs, inputs, size, _ = weights[f"{position}.weight"].shape
        self.channels = outputs // 2
        self.conv = nn.Conv2d(inputs, outputs, size, padding=size // 2)
        self.conv.load_state_dict(weights_under(weights, f"{position}."))
        self.pool: nn.Module = nn.MaxPool2d(2) if position in POOLED else nn.Identity()
        self.norm: nn.Module = nn.Identity()
        if statistics := weights_under(weights, f"{position + 2 + (position in POOLED)}.running_"):
            self.norm = nn.BatchNorm2d(self.channels, affine=False)
            self.norm.running_mean, self.norm.running_var = statistics["mean"], statistics["var"]

    def forward(self, image: Tensor) -> Tensor:
        both = self.conv(image)
        if self.halves == "slice":
            greater = torch.max(both[:, : self.channels], both[:, self.channels :])
        elif self.halves == "split":
            first, second = torch.split(both, self.channels, dim=1)
            greater = torch.max(first, second)
        else:
            greater = both.reshape(both.shape[0], 2, self.channels, *both.shape[2:]).max(1)[0]
        result: Tensor = self.norm(self.pool(greater))
        return result


class Detector(nn.Module):
    def __init__(self, weights: Weights, spectrum: str, halves: str, score_only: bool) -> None:
        super().__init__()
        self.score_only = score_only
        self.lfcc = Lfcc(weights_under(weights, "m_frontend.0."), spectrum)
        layers = weights_under(weights, "m_transform.0.")
        self.lcnn = nn.Sequential(*(Block(layers, position, halves) for position in CONVOLUTIONS))
        self.lstm = nn.ModuleList(nn.LSTM(96, 48, bidirectional=True) for _ in range(2))
        for index, lstm in enumerate(self.lstm):
            lstm.load_state_dict(weights_under(weights, f"m_before_pooling.0.{index}.l_blstm."))
        self.head = nn.Linear(96, 1)
        self.head.load_state_dict(weights_under(weights, "m_output_act.0."))

    def forward(self, waveform: Tensor) -> tuple[Tensor, ...]:
        steps = self.lcnn(self.lfcc(waveform)[:, None]).transpose(1, 2).flatten(2)
        states = steps.transpose(0, 1)
        for lstm in self.lstm:
            states, _ = lstm(states)
        logit = self.head((states.transpose(0, 1) + steps).mean(1))
        score = torch.sigmoid(logit)
        return (score,) if self.score_only else (score, logit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--spectrum", choices=["conv", "stft", "gather"], default="conv")
    parser.add_argument("--halves", choices=["slice", "split", "reduce"], default="slice")
    parser.add_argument("--score-only", action="store_true", help="leave out the logit")
    parser.add_argument("--samples", type=int, default=CLIP_SAMPLES)
    parser.add_argument("--free-length", action="store_true", help="leave the sample axis free")
    parser.add_argument("--dynamo", action="store_true", help="use PyTorch's newer exporter")
    parser.add_argument("--opset", type=int, help="17, or 20 with --dynamo; stft needs 17")
    options = parser.parse_args()

    weights = torch.load(options.checkpoint, map_location="cpu", weights_only=True)
    detector = Detector(weights, options.spectrum, options.halves, options.score_only).eval()
    torch.onnx.export(
        detector,
        (torch.zeros(1, options.samples),),
        options.output,
        input_names=["waveform"],
        output_names=["score"] if options.score_only else ["score", "logit"],
        dynamic_axes={"waveform": {1: "samples"}} if options.free_length else None,
        opset_version=options.opset or (20 if options.dynamo else 17),
        dynamo=options.dynamo,
    )


if __name__ == "__main__":
    main()
