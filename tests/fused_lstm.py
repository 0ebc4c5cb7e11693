"""Prints how far the GPU's LSTM is from PyTorch's. Triton's interpreter runs it, which must be chosen before import."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import torch

from voxsift.training.recurrence import recur

torch.manual_seed(0)
lstm, x = torch.nn.LSTM(32, 48), torch.randn(4, 19, 32, requires_grad=True)
state, weights = tuple(torch.randn(2, 1, 19, 48)), torch.randn(4, 19, 48)
results = []
for y, (h, c) in (recur(lstm, x, state), lstm(x, state)):
    results.append([y, h.flatten(), c.flatten(), *torch.autograd.grad((y * weights).sum(), [x, *lstm.parameters()])])
print(max((ours - theirs).abs().max().item() for ours, theirs in zip(*results, strict=True)))
