"""Linear filters whose every output is summed in one fixed order, whatever box it lies in."""

import numpy as np
from numpy.typing import NDArray

from dseg.grid import round_up
from dseg.support.compiled import kernel

STRIP = 2048  # values worked on at once; a few rows of them fit the first-level cache


def mirrored(planes: NDArray, rows: int, columns: int | None = None) -> NDArray:
    """Extend the last two axes by mirroring."""
    columns = rows if columns is None else columns
    height, width = planes.shape[-2:]
    if rows > height or columns > width:
        return np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(rows, rows), (columns, columns)], "symmetric")
    # The same without `np.pad`, whose set-up costs more than the copy on the hundreds of small planes of a detector.
    out = np.empty((*planes.shape[:-2], height + 2 * rows, width + 2 * columns), planes.dtype)
    middle = out[..., rows : rows + height, :]
    middle[..., columns : columns + width] = planes
    middle[..., :columns] = planes[..., :columns][..., ::-1]
    middle[..., columns + width :] = planes[..., ::-1][..., :columns]
    out[..., :rows, :] = middle[..., :rows, :][..., ::-1, :]
    out[..., rows + height :, :] = middle[..., ::-1, :][..., :rows, :]
    return out


@kernel
def sum_taps(values: NDArray, offsets: NDArray, weights: NDArray, size: int, out: NDArray) -> None:
    """Add weighted, shifted copies of a flattened plane to `out`, four taps at a time."""
    for start in range(0, size, STRIP):
        sums = out[start : min(start + STRIP, size)]
        for tap in range(0, len(offsets), 4):
            a = values[start + offsets[tap] :]
            b = values[start + offsets[tap + 1] :]
            c = values[start + offsets[tap + 2] :]
            d = values[start + offsets[tap + 3] :]
            wa = weights[tap]
            wb = weights[tap + 1]
            wc = weights[tap + 2]
            wd = weights[tap + 3]
            for i in range(len(sums)):
                sums[i] += (wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i])


def correlate_inside(plane: NDArray[np.float32], taps: NDArray) -> NDArray[np.float32]:
    """Correlate a plane with 2-D taps wherever they fit inside it."""
    height = plane.shape[0] - taps.shape[0] + 1
    width = plane.shape[1] - taps.shape[1] + 1
    rows, columns = np.nonzero(taps)
    count = round_up(len(rows), 4)  # the kernel takes taps in fours; the spare ones weigh nothing
    offsets = np.zeros(count, np.int64)
    weights = np.zeros(count, np.float32)
    offsets[: len(rows)] = rows * plane.shape[1] + columns
    weights[: len(rows)] = taps[rows, columns]
    out = np.zeros((height, plane.shape[1]), np.float32)
    sum_taps(plane.ravel(), offsets, weights, out.size - taps.shape[1] + 1, out.ravel())
    return out[:, :width]


def correlate(plane: NDArray[np.float32], taps: NDArray) -> NDArray[np.float32]:
    """Correlate a plane with 2-D taps, mirroring it at its borders."""
    return correlate_inside(mirrored(plane, taps.shape[0] // 2, taps.shape[1] // 2), taps)


def separable(plane: NDArray[np.float32], down: NDArray, across: NDArray) -> NDArray[np.float32]:
    """Correlate a plane with one row of taps down it and another across it."""
    framed = mirrored(plane, len(down) // 2, len(across) // 2)
    return correlate_inside(correlate_inside(framed, down[:, None]), across[None, :])


def gaussian(sigma: float, derivative: bool = False) -> NDArray[np.float64]:
    """Return 1-D taps that reach 3 sigma and keep a constant, or a unit slope, at 1."""
    offsets = np.arange(-np.ceil(3 * sigma), np.ceil(3 * sigma) + 1)
    taps = np.exp(-0.5 * (offsets / sigma) ** 2)
    return taps * offsets / (taps * offsets**2).sum() if derivative else taps / taps.sum()


def blur(plane: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    """Smooth a plane with a Gaussian."""
    return separable(plane, gaussian(sigma), gaussian(sigma))


def turned_axes(radius: int, angle: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each offset of a square as distances along and across a contour at `angle`."""
    down, right = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    return right * np.cos(angle) - down * np.sin(angle), -right * np.sin(angle) - down * np.cos(angle)


def pooled(plane: NDArray, factor: int, dtype: type) -> NDArray:
    """Sum squares of `factor` pixels over the last two axes, which must be multiples of it."""
    rows: NDArray = plane[..., ::factor, :].astype(dtype)
    for offset in range(1, factor):
        rows += plane[..., offset::factor, :]
    out = rows[..., ::factor].copy()
    for offset in range(1, factor):
        out += rows[..., offset::factor]
    return out


def padded_to(planes: NDArray, step: int) -> NDArray:
    """Mirror the bottom and right of the last two axes out to multiples of `step`, unless they are there."""
    widths = [(0, 0)] * (planes.ndim - 2) + [(0, -size % step) for size in planes.shape[-2:]]
    return np.pad(planes, widths, "symmetric") if np.any(widths) else planes


@kernel
def double_plane(plane: NDArray, out: NDArray) -> None:
    """Mix each output from its nearest two rows, and then from its nearest two columns."""
    height, width = plane.shape
    line = np.empty(width + 2, np.float32)
    before = line
    centre = line[1:]
    after = line[2:]
    near = np.float32(0.75)
    far = np.float32(0.25)
    for y in range(2 * height):
        own = plane[y // 2]
        other = plane[min(max(y // 2 + 2 * (y & 1) - 1, 0), height - 1)]
        row = out[y]
        for x in range(width):
            centre[x] = near * own[x] + far * other[x]
        line[0] = line[1]
        line[-1] = line[-2]
        for x in range(width):
            row[2 * x] = near * centre[x] + far * before[x]
            row[2 * x + 1] = near * centre[x] + far * after[x]


def doubled(plane: NDArray) -> NDArray[np.float32]:
    """Enlarge a plane twice, bilinearly."""
    out = np.empty((2 * plane.shape[0], 2 * plane.shape[1]), np.float32)
    double_plane(np.ascontiguousarray(plane), out)
    return out
