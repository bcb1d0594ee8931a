"""Loading transformers models and configs from Hugging Face or from a folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import transformers

from unposed3d.runtime.errors import ModelError, brief_reason
from unposed3d.runtime.files import PathLike

FOLDER_ADVICE = "the folder needs its config.json and model.safetensors"
DOWNLOAD_ADVICE = "check the name and the connection, or set HF_HOME to a copy of a Hugging Face cache that has it"


def load_pretrained(cls: Any, name_or_folder: PathLike, **kwargs: Any) -> Any:
    """`cls.from_pretrained`, from safetensors only, using the network only for what isn't cached."""
    source = str(name_or_folder)
    if not Path(source).is_dir():
        with suppress(Exception):  # not cached, or only in part
            return _load_local(cls, source, kwargs)
    try:
        if Path(source).is_dir():
            return _load_local(cls, source, kwargs)
        with _quiet(progress_bars=True):
            return _load(cls, source, kwargs)
    except Exception as error:  # transformers, the hub client and safetensors share no base class
        advice = FOLDER_ADVICE if Path(source).is_dir() else DOWNLOAD_ADVICE
        raise ModelError(f"can't load the model {source} ({brief_reason(error)}); {advice}") from error


def _load_local(cls: Any, source: str, kwargs: dict[str, Any]) -> Any:
    with _quiet(progress_bars=False):
        return _load(cls, source, {**kwargs, "local_files_only": True})


def _load(cls: Any, source: str, kwargs: dict[str, Any]) -> Any:
    if issubclass(cls, transformers.PreTrainedConfig) or cls is transformers.AutoConfig:
        return cls.from_pretrained(source, **kwargs)
    model, report = cls.from_pretrained(source, use_safetensors=True, output_loading_info=True, **kwargs)
    if report["missing_keys"]:  # transformers would leave them random
        raise ValueError(f"it lacks {len(report['missing_keys'])} of the weights of {cls.__name__}")
    return model


@contextmanager
def _quiet(progress_bars: bool) -> Iterator[None]:
    """Hide load reports and retry notices, then restore the caller's settings."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("transformers", "huggingface_hub"))}
    hide_bars = transformers.logging.is_progress_bar_enabled() and not progress_bars
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    if hide_bars:
        transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
        if hide_bars:
            transformers.logging.enable_progress_bar()
