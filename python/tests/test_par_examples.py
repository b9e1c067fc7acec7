"""The examples that use `par`, against f64 references, at awkward sizes, strides and alignments."""

import ml_dtypes
import numpy as np
import pytest
from samples import RANDOM, Case, example, shifted, wide

F32 = np.float32
F16 = np.float16
BF16 = ml_dtypes.bfloat16
EPSILON = 1e-5

# From rows for a few lanes to rows for a cluster. The largest are skipped without a GPU.
ROWS = [
    Case(F32, (3, 1)),
    Case(F16, (51, 127), "shifted"),
    Case(BF16, (19, 128)),
    Case(F32, (9, 384), "gaps"),
    Case(BF16, (5, 1001)),
    Case(BF16, (3, 3001)),
    Case(F32, (3, 4096), "shifted"),
    Case(F16, (9, 4099)),
    Case(BF16, (1, 29_999)),
    Case(BF16, (5001, 64)),
    Case(F32, (1000, 768)),
    Case(BF16, (700, 4096)),
    Case(F16, (150, 16384), "shifted"),
    Case(BF16, (70, 50257)),
    Case(F32, (9, 128256), "gaps"),
    Case(BF16, (20, 262144)),
    Case(F32, (7, 262144), "shifted"),
]
VECTORS = [
    Case(F32, (0,)),
    Case(F32, (1,)),
    Case(F16, (1025,), "gaps"),
    Case(BF16, (4099,), "shifted"),
    Case(F32, (16385,)),
    Case(BF16, (3_000_001,)),
    Case(F32, (5_000_000,), "shifted"),
]
BOXES = [
    Case(F32, (1, 1, 1)),
    Case(F16, (5, 3, 7), "gaps"),
    Case(BF16, (7, 4, 64)),
    Case(F32, (4, 9, 48), "shifted"),
    Case(BF16, (300, 40, 64)),
    Case(F32, (67, 131, 257)),
]


def softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def inverse_rms(x):
    return 1 / np.sqrt(np.square(x).mean(1, keepdims=True) + EPSILON)


@pytest.mark.parametrize("case", ROWS, ids=str)
def test_softmax(device, case):
    x = case.normal(mean=5, spread=3)
    y = example("softmax").softmax(case.put(device, x))
    case.check(device.get(y), softmax(wide(x)), floor=1e-7 if case.dtype == F16 else 0)

    alone = example("softmax").softmax(device.put(x[-1:]))
    assert device.get(alone).tobytes() == device.get(y)[-1:].tobytes()


@pytest.mark.parametrize("case", ROWS, ids=str)
def test_layer_norm(device, case):
    x = case.normal(mean=5, spread=3)
    weight = case.normal(case.columns)
    bias = case.normal(case.columns)
    y = example("layer_norm").layer_norm(*case.put_all(device, x, weight, bias), EPSILON)
    centred = wide(x) - wide(x).mean(1, keepdims=True)
    case.check(device.get(y), centred * inverse_rms(centred) * wide(weight) + wide(bias))


@pytest.mark.parametrize("case", ROWS, ids=str)
def test_rms_norm_with_a_residual(device, case):
    x = case.normal()
    residual = case.normal()
    weight = case.normal(case.columns)
    own = case.put_all(device, x, residual, weight)
    y, added = example("rms_norm").add_rms_norm(*own, EPSILON)
    wanted = wide(x) + wide(residual)
    case.check(device.get(added), wanted)
    case.check(device.get(y), wanted * inverse_rms(wanted) * wide(weight))


@pytest.mark.parametrize("case", ROWS, ids=str)
def test_rms_norm_and_its_gradients(device, case):
    x = case.normal(mean=1)
    weight = case.normal(case.columns)
    dy = case.normal()
    own = case.put_all(device, x, weight, dy)
    scales = inverse_rms(wide(x))
    normal = wide(x) * scales
    y = example("rms_norm").rms_norm(*own[:2], EPSILON)
    case.check(device.get(y), normal * wide(weight))

    dx, dw = example("rms_norm").backward(*own, EPSILON)
    weighted = wide(dy) * wide(weight)
    along = (weighted * normal).mean(1, keepdims=True)
    case.check(device.get(dx), (weighted - along * normal) * scales, floor=1e-4)
    case.check(device.get(dw), (wide(dy) * normal).sum(0), floor=1e-5 * case.rows**0.5)


@pytest.mark.parametrize("case", ROWS, ids=str)
def test_cross_entropy(device, case):
    logits = case.normal(spread=3)
    targets = RANDOM.integers(case.columns, size=case.rows)
    targets[1::3] = -100
    own = case.put_all(device, logits, targets)
    loss, gradient = example("cross_entropy").cross_entropy(*own, -100)
    chances = softmax(wide(logits))
    is_target = np.arange(case.columns) == targets[:, None]
    case.check(device.get(loss), -np.log(np.where(is_target, chances, 1)).sum(1))
    wanted = np.where(targets[:, None] == -100, 0, chances - is_target)
    case.check(device.get(gradient), wanted, floor=1e-6)


def check_quantised(x, q, scales):
    """Each row of `x` has one scale. A last bit of the quotient may decide a tie either way."""
    wanted = np.abs(wide(x)).max(1, keepdims=True) / 448
    np.testing.assert_allclose(scales.reshape(-1, 1), wanted, 1e-6)
    exact = wide(x) / wanted
    nearest = wide(exact.astype(ml_dtypes.float8_e4m3fn))
    assert (abs(wide(q).reshape(x.shape) - exact) <= abs(nearest - exact) + 1e-6 * abs(exact)).all()


@pytest.mark.parametrize("case", ROWS, ids=str)
def test_quantisation_per_token(device, case):
    x = case.normal()
    check_quantised(x, *map(device.get, example("quantise").per_token(case.put(device, x))))


@pytest.mark.parametrize("case", [case for case in ROWS if case.columns % 128 == 0], ids=str)
def test_quantisation_per_group(device, case):
    x = case.normal()
    results = example("quantise").per_group(case.put(device, x))
    check_quantised(x.reshape(-1, 128), *map(device.get, results))


@pytest.mark.parametrize("case", ROWS, ids=str)
def test_column_sums(device, case):
    x = case.normal()
    sums = example("sums").column_sums(case.put(device, x))
    case.check(device.get(sums), wide(x).sum(0), floor=1e-5 * case.rows**0.5)


@pytest.mark.parametrize("case", ROWS, ids=str)
def test_scans_of_rows(device, case):
    a = RANDOM.uniform(-1, 1, case.shape).astype(case.dtype)
    b = case.normal()
    own = case.put_all(device, a, b)
    sums = example("prefixes").cumsum(own[1])
    case.check(device.get(sums), wide(b).cumsum(1), floor=1e-5 * case.columns**0.5)

    gains = wide(a)
    wanted = wide(b)
    for step in range(1, case.columns):
        wanted[:, step] += gains[:, step] * wanted[:, step - 1]
    case.check(device.get(example("prefixes").recurrence(*own)), wanted)


@pytest.mark.parametrize("case", ROWS, ids=str)
def test_swiglu_on_the_halves_of_one_array(device, case):
    fused = case.normal(case.rows, 2 * case.columns, spread=3)
    own = case.put(device, fused)
    y = example("swiglu").swiglu(own[:, : case.columns], own[:, case.columns :])
    gate, up = np.split(wide(fused), 2, axis=1)
    case.check(device.get(y), gate / (1 + np.exp(-gate)) * up)


@pytest.mark.parametrize("case", VECTORS, ids=str)
def test_saxpy_and_gelu(device, case):
    x = case.normal(spread=2)
    y = case.normal()
    own_x, own_y = case.put_all(device, x, y)
    example("elementwise").saxpy(0.75, own_x, own_y)
    case.check(device.get(own_y), 0.75 * wide(x) + wide(y))

    inner = np.sqrt(2 / np.pi) * (wide(x) + 0.044715 * wide(x) ** 3)
    case.check(device.get(example("elementwise").gelu(own_x)), wide(x) / 2 * (1 + np.tanh(inner)))


@pytest.mark.parametrize("case", VECTORS, ids=str)
def test_adamw(device, case):
    weight = case.normal()
    gradient = case.normal()
    mean, square = RANDOM.uniform(0.1, 1, (2, *case.shape)).astype(F32)
    own = case.put_all(device, weight, gradient, mean, square)
    settings = {"rate": 0.1, "beta1": 0.9, "beta2": 0.95, "epsilon": 1e-3, "decay": 0.5}
    example("elementwise").adamw(*own, settings, 7)
    mean = 0.9 * mean + 0.1 * wide(gradient)
    square = 0.95 * square + 0.05 * wide(gradient) ** 2
    change = mean / (1 - 0.9**7) / (np.sqrt(square / (1 - 0.95**7)) + 1e-3)
    case.check(device.get(own[0]), 0.95 * wide(weight) - 0.1 * change)
    case.check(device.get(own[2]), mean)
    case.check(device.get(own[3]), square)


@pytest.mark.parametrize("case", VECTORS, ids=str)
def test_the_sum_and_the_norm_of_a_vector(device, case):
    x = case.normal()
    own = case.put(device, x)
    case.check(device.get(example("sums").sum(own)), wide(x).sum(), floor=1e-5 * x.size**0.5)
    unit = example("sums").normalise(own)
    case.check(device.get(unit), wide(x) / np.linalg.norm(wide(x)), floor=1e-7)


@pytest.mark.parametrize("case", VECTORS, ids=str)
def test_the_scan_of_a_vector(device, case):
    scan = example("scan").prefix_sums
    x = RANDOM.integers(-(2**31), 2**31, case.shape, np.int32)
    np.testing.assert_array_equal(device.get(scan(case.put(device, x))), x.cumsum(dtype=np.int32))

    x = RANDOM.normal(size=case.shape).astype(F32)
    own = case.put(device, x)
    sums = device.get(scan(own))
    case.check(sums, wide(x).cumsum(), floor=1e-5 * x.size**0.5)
    assert device.get(scan(own)).tobytes() == sums.tobytes()


@pytest.mark.parametrize("case", BOXES, ids=str)
def test_rotary_on_views_of_a_fused_array(device, case):
    tokens, heads, half = case.shape
    fused = case.normal(tokens, heads + 2, 2 * half)
    positions = RANDOM.integers(9, size=tokens)
    angles = RANDOM.normal(size=(9, half)).astype(F32)
    own, *tables = case.put_all(device, fused, positions, np.cos(angles), np.sin(angles))
    example("rotary").rotary(own[:, :heads], own[:, heads:-1], *tables)
    first, second = np.split(wide(fused[:, :-1]), 2, axis=2)
    turned = (first + 1j * second) * np.exp(1j * wide(angles)[positions, None])
    case.check(device.get(own)[:, :-1], np.concatenate([turned.real, turned.imag], axis=2))
    assert (device.get(own)[:, -1] == fused[:, -1]).all()


@pytest.mark.parametrize("case", BOXES, ids=str)
def test_stencil(device, case):
    u = case.normal()
    following = case.normal()
    own = case.put_all(device, u, following)
    example("stencil").stencil(*own, 0.5, 0.125)
    around = sum(np.roll(wide(u), shift, axis) for axis in range(3) for shift in (-1, 1))
    wanted = wide(following)
    wanted[1:-1, 1:-1, 1:-1] = (0.5 * wide(u) + 0.125 * around)[1:-1, 1:-1, 1:-1]
    case.check(device.get(own[1]), wanted)


@pytest.mark.parametrize("dtype, tolerance", [(F32, 1e-4), (np.float64, 1e-9)])
@pytest.mark.parametrize("count, offset", [(1, 0), (33, 1), (1501, 0), (1_000_003, 3)])
def test_conjugate_gradients(device, dtype, tolerance, count, offset):
    # Each unknown is tied to its neighbours, and to two that are far away.
    far = count // 3 + 2
    columns = np.arange(count)[:, None] + [-far, -1, 0, 1, far]
    is_inside = (columns >= 0) & (columns < count)
    values = np.where(is_inside, [-1, -1, 8, -1, -1], 0).astype(dtype)
    starts = np.append(0, is_inside.sum(1).cumsum())
    wanted = RANDOM.normal(size=count)
    b = (values * wanted[columns % count]).sum(1).astype(dtype)
    arrays = (np.int32(starts), np.int32(columns[is_inside]), values[is_inside], b)
    own = [shifted(device, array, offset) for array in arrays]
    solve = example("conjugate_gradient").solve
    x, steps = solve(*own, tolerance, 100)
    assert np.linalg.norm(device.get(x) - wanted) <= 4 * tolerance * np.linalg.norm(wanted)
    assert 1 <= device.get(steps) <= min(count, 20)
    assert device.get(solve(*own, tolerance, 1)[1]) == 1
