"""Optional dependencies."""

from importlib.util import find_spec

from deepspeech2.errors import InputError


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(f'{", ".join(missing)} is not installed. In the checkout, run: pip install ".[{extra}]"')
