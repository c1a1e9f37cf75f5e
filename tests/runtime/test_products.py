"""The faster matrix products: as exact as the ordinary ones, and gone afterwards."""

import pytest
import torch

from onevector.runtime import products
from onevector.runtime.products import fast_products

LARGE = torch.nn.Linear(1000, 1000, device="meta")


def settings():
    return torch.get_float32_matmul_precision(), torch.backends.cuda.flash_sdp_enabled()


@pytest.fixture
def any_cpu_is_amds(monkeypatch):
    monkeypatch.setattr(products, "is_amd", lambda: True)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    products._is_worth_it_and_exact.cache_clear()
    yield
    products._is_worth_it_and_exact.cache_clear()


@pytest.mark.parametrize("shape", [(5, 256, 1024), (700, 256, 1000), (256, 1500, 64)])
def test_products_keep_all_of_float32s_digits(any_cpu_is_amds, shape):
    rows, inner, columns = shape
    left, right = torch.randn(3, rows, inner), torch.randn(3, inner, columns)
    true = left.double() @ right.double()
    with fast_products(LARGE):
        batched, single = left @ right, left[0] @ right[0]
    assert (batched - true).norm() < 1e-5 * true.norm()  # bfloat16 would be 200 times as far off
    assert (single - true[0]).norm() < 1e-5 * true[0].norm()


def test_a_cpu_that_would_round_is_left_alone(any_cpu_is_amds, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: torch.mm(a.bfloat16().float(), b))
    with fast_products(LARGE):
        assert settings() == ("highest", True)


def test_a_cpu_without_avx512_keeps_its_flash_attention(any_cpu_is_amds, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    with fast_products(LARGE):
        assert settings() == ("highest", True)


def test_the_settings_come_back_after_nested_use_and_an_error(monkeypatch):
    monkeypatch.setattr(products, "_is_worth_it_and_exact", lambda: True)
    with pytest.raises(KeyError), fast_products(LARGE):
        with fast_products(LARGE):
            pass
        assert settings() == ("medium", False)
        raise KeyError
    assert settings() == ("highest", True)


def test_a_setting_of_the_callers_own_stays(monkeypatch):
    monkeypatch.setattr(products, "_is_worth_it_and_exact", lambda: True)
    torch.set_float32_matmul_precision("high")
    try:
        with fast_products(LARGE):
            assert settings() == ("high", True)
        assert settings() == ("high", True)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_small_model_keeps_the_ordinary_products(monkeypatch):
    monkeypatch.setattr(products, "_is_worth_it_and_exact", lambda: True)
    with fast_products(torch.nn.Linear(100, 100)):
        assert settings() == ("highest", True)
