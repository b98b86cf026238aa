"""Which earlier versions a commit keeps."""

from streamrec.settings.retention import RetentionSettings
from streamrec.storage.commits import Commit

DAY = 86_400


def make_landmarks(draft: Commit, *versions: int) -> None:
    """Keep these earlier versions as long as those that a person made."""
    draft.kept = tuple(
        kept.model_copy(update={"landmark": True}) if kept.version in versions else kept
        for kept in draft.kept
    )


def horizon_at(commit: Commit, now: float, graces: int = 1) -> float:
    """The time before which an object that no kept version names may be removed.

    It moves on by itself as far as the commit's own time, so that a full disk can be freed without a commit.
    Writers take one grace and sweeps two. A time in the future came from a wrong clock, and does not count.
    """
    passing = min(commit.time, now - graces * policy_of(commit).grace_seconds)
    return max(commit.horizon, passing) if commit.horizon <= now else 0


def expired(head: Commit, now: float) -> set[int]:
    """The kept versions whose time has run out since the commit. The next one drops them."""
    later = head.model_copy()
    retire(later, max(now, head.time))
    return {kept.version for kept in head.kept} - {kept.version for kept in later.kept}


def retire(draft: Commit, now: float) -> None:
    """Date a draft, drop the versions that it need not keep, and move its horizon.

    The version that was the latest at the horizon stays. So whatever a later version names is either
    named by that one too or younger than the horizon, and is safe from `cleanup.sweep` while it is read.
    """
    policy = policy_of(draft)
    draft.time = now
    grace = policy.grace_seconds
    boundary = now // grace * grace
    moments = [boundary - grace, boundary, *((now // DAY - back) * DAY for back in range(policy.days))]
    earlier = [kept if kept.until else kept.model_copy(update={"until": now}) for kept in draft.kept]
    landmarks = [kept for kept in earlier if kept.landmark and kept.until > now - policy.days * DAY]
    draft.kept = tuple(
        kept
        for kept in earlier
        if kept.version > draft.version - policy.versions
        or kept in landmarks[1 - policy.versions :]  # a watcher's many commits do not crowd these out
        or any(kept.time < moment <= kept.until for moment in moments)
    )
    draft.horizon = max(draft.horizon if draft.horizon <= now else 0, boundary - grace)


def policy_of(commit: Commit) -> RetentionSettings:
    """The `[retention]` that a commit was made under."""
    return RetentionSettings.model_validate(commit.settings.get("retention", {}))
