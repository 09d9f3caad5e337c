"""The GraphQL types that issues and pull requests share."""

from __future__ import annotations

from .state import Comment, Json

PAGE_SIZE = 100


def format_actor(login: str) -> Json:
    """Unlike in the REST API, a bot's login has no suffix."""
    kind = "Bot" if login.endswith("[bot]") else "User"
    return {"__typename": kind, "login": login.removesuffix("[bot]")}


def format_connection(nodes: list[Json], start: int = 0) -> Json:
    end = start + PAGE_SIZE
    page_info = {"hasNextPage": end < len(nodes), "endCursor": str(end) if nodes else None}
    return {"nodes": nodes[start:end], "pageInfo": page_info}


def format_comment(comment: Comment, viewer: str) -> Json:
    return {
        "id": f"IC_{comment.id}",
        "body": comment.body,
        "createdAt": comment.created_at,
        "isMinimized": False,
        "viewerDidAuthor": comment.author == viewer,
        "author": format_actor(comment.author),
        "editor": None,
    }
