"""The standard library against NumPy, for every kind of team and for awkward input."""

import functools
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import wrc
from samples import MAX_EMULATED, RANDOM, example, wide

TYPES = {
    "u8": np.uint8,
    "i16": np.int16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "i32": np.int32,
    "f64": np.float64,
    "i64": np.int64,
}

# What runs a row: the whole grid, one row after another; a team of the compiler's choice, or of
# a fixed size; or one thread.
LOOPS = {
    "grid": "for r in 0..rows",
    "thread": "for _ in par(1) { for r in par(rows)",
}
TEAMS = ["grid", "any", "thread", 1, 4, 32, 48, 256, 2048]
# Over the grid, the library splits its work among smaller teams, whose size these attributes fix.
ODD_GRIDS = ["#[team(8)]", "#[team(96)]", "#[block(48)]", "#[block(1024)]"]
# Over the grid, `sort` changes its algorithm after this many keys.
MOST_RANKED = 73_728


@functools.cache
def kernel(team, module, parameters, body, items=""):
    attribute = f"#[team({team})]" if isinstance(team, int) else ""
    if team in ODD_GRIDS:
        attribute, team = team, "grid"
    loop = LOOPS.get(team, "for r in par(rows)")
    ends = "}" * (1 + loop.count("{"))
    text = f"""import std::{module};
    {items}
    {attribute} kernel run({parameters}) {{ {loop} {{ {body} {ends} }}"""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "test.wr")
        path.write_text(text)
        return wrc.load(path).run


def skip_if_too_large(device, *counts):
    if max(counts) > MAX_EMULATED and not device.is_gpu:
        pytest.skip("needs a GPU")


def launch(device, team, run, *arrays):
    """Gives all the arrays as the kernel has left them."""
    if team == 2048 and not (device.is_gpu and device.library.cuda.get_device_capability() >= (9,)):
        pytest.skip("needs a GPU with clusters")
    own = [device.put(array) for array in arrays]
    run(*own)
    return [device.get(array) for array in own]


def any_bits(dtype, count):
    """Floats include NaNs of both signs, and subnormal numbers."""
    return RANDOM.integers(256, size=count * np.dtype(dtype).itemsize, dtype=np.uint8).view(dtype)


def awkward_keys(name, count):
    """A row of each kind."""
    dtype = TYPES[name]
    rising = np.arange(count)
    if np.issubdtype(dtype, np.integer):
        special = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
        last = [np.iinfo(dtype).min]
    else:
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
        last = [np.nan, np.nan, -np.inf]
    rows = [
        any_bits(dtype, count),
        RANDOM.choice(np.array(special, dtype), count),
        RANDOM.choice(np.array(last, dtype), count),
        np.full(count, last[0]),
        rising,
        -rising,
        rising % 64 * 1000 + rising // 64,
    ]
    return np.stack([row.astype(dtype) for row in rows])


def comparable(keys):
    with np.errstate(invalid="ignore"):
        return keys if np.issubdtype(keys.dtype, np.integer) else wide(keys)


def assert_same_bits(found, wanted):
    np.testing.assert_array_equal(found.view(np.uint8), wanted.copy().view(np.uint8))


@pytest.mark.parametrize(
    "team, counts",
    [(team, [0, 1, 1500]) for team in TEAMS + ODD_GRIDS]
    + [("grid", [1023, 1024, 1025, 35_001]), ("grid", [20_000_003]), ("any", [300_001])],
    ids=str,
)
def test_select(device, team, counts):
    skip_if_too_large(device, *counts)
    run = kernel(
        team,
        "select",
        "x: &[i32; rows, n], kept: &mut [i32; rows, n], counts: &mut [i32; rows]",
        """let count = select(n, |i| x[r][i] > 0, |i, place| { kept[r][place] += i as i32 + 1; });
        if team_leader() { counts[r] = count as i32; }""",
    )
    for count in counts:
        x = np.int32(RANDOM.random((4, count), np.float32) < [[0.5], [0.01], [0], [1]])
        _, kept, found = launch(device, team, run, x, np.zeros_like(x), np.zeros(4, np.int32))
        np.testing.assert_array_equal(found, x.sum(1))
        for row, places in zip(x, kept, strict=True):
            wanted = np.flatnonzero(row) + 1
            np.testing.assert_array_equal(places, np.pad(wanted, (0, count - len(wanted))))


@pytest.mark.parametrize(
    "team, name, k, counts",
    [(team, "f32", 8, [1001]) for team in TEAMS]
    + [
        ("grid", "f32", 8, [0, 1, 7, 8500]),
        (4, "f32", 8, [0, 1, 8, 15, 16]),
        ("grid", "i16", 100, [99, 8500]),
        ("any", "bf16", 50, [5000]),
        ("any", "u8", 1, [256]),
        ("any", "i64", 32, [700]),
        (32, "f64", 65, [64, 129, 3000]),
        (256, "i32", 1024, [1000, 5000]),
        ("any", "bf16", 50, [128_256]),
        ("any", "f32", 1024, [300_001]),
        ("grid", "f32", 50, [1 << 20, 5_000_001]),
        ("grid", "f64", 1024, [3_000_001]),
    ],
    ids=str,
)
def test_top_k(device, team, name, k, counts):
    skip_if_too_large(device, *counts)
    run = kernel(
        team,
        "top_k",
        f"x: &[{name}; rows, n], keys: &mut [{name}; rows, k], indices: &mut [i64; rows, k]",
        f"""let best = top_k::<{k}>(n, |i| x[r][i]);
        assert(best.len() == k, "the result has the wrong length");
        for rank in par(k) {{
            keys[r][rank] = best[rank].0;
            indices[r][rank] = best[rank].1 as i64;
        }}""",
    )
    for count in counts:
        x = awkward_keys(name, count)
        numbers = comparable(x)
        reversed_numbers = -numbers if numbers.dtype.kind == "f" else ~numbers
        wanted = np.argsort(reversed_numbers, kind="stable")[:, :k]
        blanks = np.zeros(wanted.shape, x.dtype), np.zeros(wanted.shape, np.int64)
        _, keys, indices = launch(device, team, run, x, *blanks)
        np.testing.assert_array_equal(indices, wanted)
        assert_same_bits(keys, np.take_along_axis(x, wanted, 1))


@pytest.mark.parametrize(
    "team, name, counts",
    [(team, "f32", [300]) for team in TEAMS]
    + [(team, "u8", [4200]) for team in ODD_GRIDS]
    + [
        ("grid", "u8", [0, 1, 512, 513, 6144, 6145, 8500]),
        ("grid", "f64", [70]),
        ("grid", "bf16", [4097]),
        (4, "f32", [0, 1, 17, 18, 35]),
        ("any", "i16", [64]),
        ("any", "i64", [1000]),
        (48, "f64", [901]),
        ("any", "f32", [4096]),
        ("any", "bf16", [100_001]),
        ("grid", "f32", [1 << 16, MOST_RANKED, 3_000_001]),
        ("grid", "i64", [1_200_001]),
    ]
    + [("grid", name, [MOST_RANKED + 1]) for name in TYPES]
    + [(team, "bf16", [MOST_RANKED + 1]) for team in ODD_GRIDS],
    ids=str,
)
def test_sort_in_place(device, team, name, counts):
    skip_if_too_large(device, *counts)
    run = kernel(
        team,
        "sort",
        f"x: &mut [{name}; rows, n], indices: &mut [i64; rows, n]",
        """sort(n, |i| x[r][i], |rank, i, key| {
            x[r][rank] = key;
            indices[r][rank] += i as i64;
        });""",
    )
    for count in counts:
        x = awkward_keys(name, count)
        keys, indices = launch(device, team, run, x, np.zeros(x.shape, np.int64))
        wanted = np.argsort(comparable(x), kind="stable")
        np.testing.assert_array_equal(indices, wanted)
        assert_same_bits(keys, np.take_along_axis(x, wanted, 1))


def awkward_starts(segments, items):
    """Even lengths; a few long segments; one with all items; no items; and a start past 0."""
    cuts = RANDOM.integers(items + 1, size=segments + 1)
    rows = [
        cuts,
        RANDOM.choice(cuts[:5], segments + 1),
        np.where(np.arange(segments + 1) > segments // 2, items, 0),
        np.full(segments + 1, items),
        np.maximum(cuts, items // 2),
    ]
    return np.sort(rows).astype(np.int32)


SEGMENTS = "starts: &[i32; rows, count + 1], x: &[i32; n], totals: &mut [i32; rows, count]"


def segment_sums(team):
    body = "reduce_segments(add, starts[r], |j| x[j], |s, sum| { totals[r][s] += sum; });"
    return kernel(team, "segments", SEGMENTS, body)


@pytest.mark.parametrize(
    "team, shapes",
    [(team, [(0, 0), (1, 0), (1, 1), (300, 1500)]) for team in TEAMS + ODD_GRIDS]
    + [
        ("grid", [(3, 30_000), (4000, 9000)]),
        ("grid", [(1_000_000, 5), (3_000_001, 10_000_003), (1000, 20_000_003)]),
    ],
    ids=str,
)
def test_segment_sums(device, team, shapes):
    for segments, items in shapes:
        skip_if_too_large(device, segments, items)
        starts = awkward_starts(segments, items)
        x = any_bits(np.int32, items)
        blank = np.ones((len(starts), segments), np.int32)
        *_, totals = launch(device, team, segment_sums(team), starts, x, blank)
        sums = np.append(0, x).cumsum(dtype=np.int32)
        np.testing.assert_array_equal(totals, np.diff(sums[starts]) + 1)


@pytest.mark.parametrize("team, items", [("grid", 20_000), (32, 2000), ("grid", 9_000_000)])
def test_segments_keep_their_order(device, team, items):
    skip_if_too_large(device, items)
    # A run of indices turns into a gap unless each piece begins where the last has ended.
    join = """fn join(a: (i32, i32), b: (i32, i32)) -> (i32, i32) {
        (a.0, if a.1 == b.0 { b.1 } else { -1 })
    }"""
    body = """let run = |j| (j as i32, j as i32 + 1);
    reduce_segments(join, starts[r], run, |s, all| { totals[r][s] = all.1 - all.0; });"""
    run = kernel(team, "segments", SEGMENTS, body, join)
    starts = np.int32([[0, 1, 3, 40, 700, items - 9, items]])
    *_, totals = launch(device, team, run, starts, starts[0], np.zeros((1, 6), np.int32))
    np.testing.assert_array_equal(totals, np.diff(starts))


@pytest.mark.parametrize("team", ["grid", 4])
def test_offsets_that_fall_are_a_fault(team):
    x = np.zeros(9000, np.int32)
    for place, wrong in [(0, -1), (0, 8), (1, -5), (1500, 0), (1500, 9000), (2999, 0)]:
        starts = np.arange(3000, dtype=np.int32)[None] * 3
        starts[0, place] = wrong
        with pytest.raises(wrc.Error, match=r"must not fall[^$]*test\.wr"):
            segment_sums(team)(starts, x, np.zeros((1, 2999), np.int32))


def test_random_values(device):
    body = """for i in par(n) {
        u[r][i] = uniform(r as u64, i);
        z[r][i] = normal(r as u64, i);
    }"""
    run = kernel("grid", "random", "u: &mut [f32; rows, n], z: &mut [f32; rows, n]", body)
    count = 1 << 20 if device.is_gpu else 1 << 13
    u, z = map(wide, launch(device, "grid", run, *np.zeros((2, 2, count), np.float32)))
    error = 5 / count**0.5
    assert u.min() >= 0 and u.max() < 1
    assert abs(np.sort(u) - np.linspace(0, 1, count)).max() < error / 2
    for power, moment, spread in [(1, 0, 1), (2, 1, 1.5), (3, 0, 4), (4, 3, 10)]:
        assert abs((z**power).mean(1) - moment).max() < spread * error
    series = [*u, *z, np.roll(u[0], 1), np.roll(z[0], 1), z[0] ** 2, np.roll(z[0], 1) ** 2]
    assert abs(np.corrcoef(series) - np.eye(len(series))).max() < 2 * error


@pytest.mark.parametrize("tokens", [5, 20_000])
def test_routing(device, tokens):
    skip_if_too_large(device, 256 * tokens)
    logits = RANDOM.normal(size=(tokens, 256)).astype(np.float32)
    experts, weights = map(device.get, example("routing").route(device.put(logits)))
    wanted = np.argsort(-logits, kind="stable")[:, :8]
    np.testing.assert_array_equal(experts, wanted)
    powers = np.exp(wide(np.take_along_axis(logits, wanted, 1)))
    np.testing.assert_allclose(weights, powers / powers.sum(1, keepdims=True), 1e-5)


@pytest.mark.parametrize("rows, words", [(100, 60), (300, 128_256)])
def test_sampling(device, rows, words):
    skip_if_too_large(device, rows * words)
    logits = np.full((rows, words), -4 - np.log(words), ml_dtypes.bfloat16)
    logits[:, [words - 1, 7, 20, 3]] = np.log([0.5, 0.25, 0.15, 0.1]) / 2
    tokens = device.get(example("sampling").sample(device.put(logits), 0.5, 0.8, 1))
    chosen, counts = np.unique(tokens, return_counts=True)
    np.testing.assert_array_equal(chosen, [7, 20, words - 1])
    np.testing.assert_allclose(
        counts / rows, np.array([0.25, 0.15, 0.5]) / 0.9, atol=1.5 / rows**0.5
    )


@pytest.mark.parametrize("count", [10_001, 5_000_000])
def test_dropout(device, count):
    skip_if_too_large(device, count)
    x = RANDOM.uniform(1, 2, count).astype(np.float32)
    y = device.get(example("dropout").dropout(device.put(x), 0.25, 7))
    np.testing.assert_allclose(y[y != 0], x[y != 0] / 0.75, 1e-6)
    assert abs((y == 0).mean() - 0.25) < 2 / count**0.5


@pytest.mark.parametrize("team", ["grid", 32])
def test_segments_past_32_bits(device, team):
    parameters = "starts: &[u64; rows, 4], totals: &mut [u64; rows, 3]"
    body = "reduce_segments(max, starts[r], |j| j as u64, |s, last| { totals[r][s] = last; });"
    starts = np.uint64([[0, 700, 9000, 9001]]) + np.uint64(2**32 - 1000)
    run = kernel(team, "segments", parameters, body)
    _, totals = launch(device, team, run, starts, np.zeros((1, 3), np.uint64))
    np.testing.assert_array_equal(totals, starts[:, 1:] - 1)


# These compute their keys. Each stores the indices that have got three places.
PAST_32_BITS = {
    "select": (
        """select(n, |i| i != 5, |i, place| {
            if place + 4 >= n { found[r][n - 2 - place] = i; }
        });""",
        [2**32 + 255, 2**32 + 254, 2**32 + 253],
    ),
    "top_k": (
        """let best = top_k::<3>(n, |i| (i as u32 == 9) as i32);
        for k in par(3) { found[r][k] = best[k].1; }""",
        [9, 2**32 + 9, 0],
    ),
    "sort": (
        "sort(n, |i| i as u8, |rank, i, _| { if rank + 3 >= n { found[r][n - 1 - rank] = i; } });",
        [2**32 + 255, 2**32 - 1, 2**32 - 257],
    ),
}


@pytest.mark.parametrize("module", PAST_32_BITS)
def test_counts_past_32_bits(torch, module):
    if module == "sort" and torch.cuda.mem_get_info()[0] < 20 << 30:
        pytest.skip("needs 20 GiB")
    body, wanted = PAST_32_BITS[module]
    found = torch.zeros((1, 3), dtype=torch.uint64, device="cuda")
    kernel("grid", module, "n: usize, found: &mut [usize; rows, 3]", body)(2**32 + 256, found)
    assert found.tolist() == [wanted]
