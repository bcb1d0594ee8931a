"""Warnings that people read as sentences and programs tell apart by kind."""

from __future__ import annotations

from enum import StrEnum, auto


class NoticeKind(StrEnum):
    LEFT_OUT = auto()
    SEVERAL_VEHICLES = auto()
    CUT_OFF = auto()
    HIDDEN = auto()
    SMALL = auto()
    BLURRED = auto()
    DARK = auto()
    HEADING = auto()
    UNFAMILIAR = auto()
    SIZE = auto()
    ONE_END = auto()
    POOR_FIT = auto()
    OPEN_DOOR = auto()
    SQUASHED = auto()
    STALE_LENS = auto()
    OTHER = auto()

    @classmethod
    def _missing_(cls, value: object) -> NoticeKind:
        """A later version may have written kinds that this one lacks."""
        return cls.OTHER


class Notice(str):
    """A warning's sentence, with its kind."""

    kind: NoticeKind

    def __new__(cls, sentence: str, kind: NoticeKind = NoticeKind.OTHER) -> Notice:
        notice = super().__new__(cls, sentence)
        notice.kind = kind
        return notice

    @staticmethod
    def of(warning: str) -> Notice:
        return warning if isinstance(warning, Notice) else Notice(warning)
