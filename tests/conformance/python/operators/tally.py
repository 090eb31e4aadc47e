"""A changelog in, and a changelog out."""

from dataclasses import dataclass

from wasmill import Change, Context, Setup


@dataclass
class Team:
    size: int = 0


class Tally:
    def __init__(self, setup: Setup) -> None:
        self.out = setup.output(Team, keeps="key", primary_key=["team"], changes="changelog")
        setup.takes_retractions()

    def process(self, row: None, team: Team, cx: Context) -> None:
        old = Team(team.size)
        team.size += -1 if cx.change.is_retraction else 1
        if old.size:
            self.out.emit(old, change=Change.UPDATE_BEFORE if team.size else Change.DELETE)
        if team.size:
            self.out.emit(team, change=Change.UPDATE_AFTER if old.size else Change.INSERT)
