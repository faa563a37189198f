"""The PCANet preset in PyTorch, at its best batch size and memory layout."""

from functools import partial

import torch
from common import THREADS, measure_min_time, read_array, write_array
from torch import Tensor
from torch.nn.functional import conv2d, normalize

torch.set_num_threads(THREADS)
torch.set_grad_enabled(False)
images, first, second = (
    torch.from_numpy(read_array(name)).permute(0, 3, 1, 2) for name in ("images", "first", "second")
)
maps, bits, padding = len(first), len(second), first.shape[-1] // 2
powers = 2.0 ** torch.arange(bits - 1, -1, -1)
grouped = second.repeat(maps, 1, 1, 1)


def split_axis(length: int) -> tuple[Tensor, list[slice]]:
    """The lengths of an axis's eighths, and the range of its seven blocks in each quarter."""
    edges = (torch.arange(9) * length / 8 + 0.5).long()
    centres = (edges[:-2] + edges[2:]) / 2
    starts = [int((centres <= quarter * length / 4).sum()) for quarter in range(5)]
    return edges.diff(), [slice(starts[quarter], starts[quarter + 1]) for quarter in range(4)]


(heights, rows), (widths, columns) = (split_axis(length) for length in images.shape[2:])
tiles = 8 * torch.repeat_interleave(heights)[:, None] + torch.repeat_interleave(widths)
offsets = (tiles << bits).flatten().float()


def pool_pyramid(counts: Tensor) -> Tensor:
    """From n × 8 × 8 × bins counts to the 4/2/1 pyramid of maxima over blocks of 2 × 2 tiles."""
    counts = counts[:, 1:] + counts[:, :-1]
    counts = counts[:, :, 1:] + counts[:, :, :-1]
    counts = torch.stack([counts[:, part].amax(1) for part in rows], 1)
    fine = torch.stack([counts[:, :, part].amax(2) for part in columns], 2)
    coarse = torch.maximum(fine[:, ::2], fine[:, 1::2])
    coarse = torch.maximum(coarse[:, :, ::2], coarse[:, :, 1::2]).flatten(1, 2)
    return torch.cat([fine.flatten(1, 2), coarse, coarse.amax(1, keepdim=True)], 1)


areas = pool_pyramid(torch.outer(heights, widths).float()[None, :, :, None])


def extract_features(batch: Tensor, channels_last: bool) -> Tensor:
    """The features of a batch. Each pixel is counted once, regardless of block overlap."""
    layout = torch.channels_last if channels_last else torch.contiguous_format
    images = conv2d(batch.to(torch.float32, memory_format=layout), first, padding=padding)
    if channels_last:
        signs = conv2d(images, grouped, padding=padding, groups=maps).gt_(0).permute(0, 2, 3, 1)
        codes = (signs.unflatten(3, (maps, bits)) @ powers).flatten(1, 2).mT.flatten(0, 1)
    else:
        signs = conv2d(images.flatten(0, 1)[:, None], second, padding=padding).gt_(0)
        codes = powers @ signs.flatten(2)
    bins = codes.add_(offsets).to(torch.int64, memory_format=torch.contiguous_format)
    counts = torch.zeros(len(bins), 64 << bits).scatter_add_(1, bins, torch.ones(1).expand(bins.shape))
    return normalize(pool_pyramid(counts.view(len(bins), 8, 8, -1)).div_(areas).sqrt_().view(len(batch), -1))


trials = []
for size in (size for size in (1, 4, 16, 64, 256) if size <= len(images)):
    for channels_last in (False, True):
        job = partial(extract_features, images[:size], channels_last)
        job()  # oneDNN generates its kernels in the first call.
        features, seconds = measure_min_time(job)
        trials.append((seconds / size, features[:1].numpy()))
min_seconds, features = min(trials, key=lambda trial: trial[0])
write_array("features", features)
print(min_seconds)
