"""pgbench scripts of what web frameworks send to data/tracker.sql."""

from .model import Mix

_COLUMNS = {
    "users": "id tenant_id email name",
    "projects": "id tenant_id name",
    "issues": "id tenant_id project_id assignee_id title status points fields",
    "comments": "id tenant_id issue_id author_id body",
    "events": "id tenant_id kind payload at",
}

_PICK = """\\set user (:tenant - 1) * 10 + random(1, 10)
\\set project (:tenant - 1) * 4 + random(1, 4)
\\set issue (:tenant - 1) * 200 + random(1, 200)
\\set points random(1, 8)
"""


def _select(*tables: str) -> str:
    """An ORM names every column of each table that it loads."""
    columns = ", ".join(f'"{table}"."{column}"' for table in tables
                        for column in _COLUMNS[table].split())
    return f'SELECT {columns} FROM "{tables[0]}"'


_ANY_TENANT = "\\set tenant random(1, 50)\n"
_OWN_TENANT = "\\set tenant :client_id % 50 + 1\n"
_OWN_TOKEN = _OWN_TENANT + """\\if :turn = 0
SELECT token, 1 AS turn FROM tokens WHERE tenant = :tenant \\gset
\\endif
"""
_SET_TENANT = "set_config('app.tenant_id', ':tenant', true)"


def _script(statements: list[str], think_ms: int = 0,
            start: str = _ANY_TENANT) -> str:
    pause = f"\\sleep {think_ms} ms\n" if think_ms else ""
    return start + _PICK + "".join(
        f"{text}{'' if text.endswith('set') else ';'}\n{pause}"
        for text in statements)


def _in_savepoint(*statements: str) -> list[str]:
    return ['SAVEPOINT "s1"', *statements, 'RELEASE SAVEPOINT "s1"']


_ISSUE = 'WHERE "issues"."id" = :issue'
_OPEN = ('WHERE ("issues"."project_id" = :project '
         """AND "issues"."status" = 'open')""")

_LIST = [
    f'SELECT COUNT(*) AS "__count" FROM "issues" {_OPEN}',
    f'{_select("issues", "users")} LEFT OUTER JOIN "users" '
    f'ON ("issues"."assignee_id" = "users"."id") {_OPEN} '
    'ORDER BY "issues"."id" DESC LIMIT 20']
_DETAIL = [
    f'{_select("issues", "projects")} INNER JOIN "projects" '
    f'ON ("issues"."project_id" = "projects"."id") {_ISSUE} LIMIT 21',
    f'{_select("comments", "users")} INNER JOIN "users" '
    'ON ("comments"."author_id" = "users"."id") '
    'WHERE "comments"."issue_id" = :issue '
    'ORDER BY "comments"."id" ASC LIMIT 20']
_FEED = [f'{_select("events")} WHERE "events"."tenant_id" = :tenant '
         'ORDER BY "events"."at" DESC LIMIT 10']
_COMMENT = _in_savepoint(
    'INSERT INTO "comments" ("tenant_id", "issue_id", "author_id", "body") '
    """VALUES (:tenant, :issue, :user, 'Agreed') RETURNING "comments"."id\"""",
    'INSERT INTO "events" ("tenant_id", "kind", "payload", "at") VALUES '
    """(:tenant, 'comment', '{"on": 7}', '2021-03-04'::timestamptz) """
    'RETURNING "events"."id"',
    'INSERT INTO "jobs" ("tenant_id", "status", "args") '
    """VALUES (:tenant, 'open', '{"mail": 7}') RETURNING "jobs"."id\"""")
_ESTIMATE = [f'{_select("issues")} {_ISSUE} LIMIT 21',
             f'UPDATE "issues" SET "points" = :points {_ISSUE}']
# pgbench sets :turn, which is 0, to the id of the job if there is one.
_JOB = _in_savepoint(
    'SELECT "jobs"."id" AS turn, "jobs"."args" FROM "jobs" '
    """WHERE "jobs"."status" = 'open' ORDER BY "jobs"."id" ASC LIMIT 1 """
    "FOR UPDATE SKIP LOCKED \\aset",
    """UPDATE "jobs" SET "status" = 'closed' WHERE "jobs"."id" = :turn""")


def _atomic_request(view: list[str], think_ms: int, start: str = _ANY_TENANT,
                    naming: str = _SET_TENANT) -> str:
    return _script([
        "BEGIN",
        f"SELECT {naming}, set_config('app.user_id', ':user', true)",
        f"""{_select("users")} WHERE ("users"."email" = """
        """'user:user@example.com' AND "users"."tenant_id" = :tenant) """
        "LIMIT 21",
        *view, "COMMIT"], think_ms, start)


_READING_VIEWS = ((_LIST, 3), (_DETAIL, 3), (_FEED, 1))


def django(writes: bool, think_ms: int = 0) -> Mix:
    """With ATOMIC_REQUESTS. Three requests in ten write, if any do."""
    views = list(_READING_VIEWS)
    if writes:
        views += [(_COMMENT, 1), (_ESTIMATE, 1), (_JOB, 1)]
    return tuple((_atomic_request(view, think_ms), weight)
                 for view, weight in views)


def django_of_one_tenant(by_token: bool) -> Mix:
    """The requests that only read, with each client keeping to a tenant."""
    start, naming = (
        (_OWN_TOKEN, "set_config('pgbraid.token', ':token', true)")
        if by_token else (_OWN_TENANT, _SET_TENANT))
    return tuple((_atomic_request(view, 0, start, naming), weight)
                 for view, weight in _READING_VIEWS)


_LOAD_ISSUE = [f'{_select("users")} WHERE "users"."id" = :user',
               f'{_select("issues")} {_ISSUE}',
               f'{_select("comments")} WHERE "comments"."issue_id" = :issue']

# A session of SQLAlchemy that only reads ends with ROLLBACK.
SQLALCHEMY = _script([
    "BEGIN", "SELECT set_config('app.tenant_id', ':tenant', true)",
    *_LOAD_ISSUE, "ROLLBACK"])

# Rails tests the connection, and sets the tenant for the session. In prepared
# statements pgbench cannot write a value into a SET, so each has its own.
RAILS = (
    f"\\set tenant random(1, 5)\n{_PICK}SELECT 1;\n"
    + "".join(f"\\if :tenant = {tenant}\nSET app.tenant_id = '{tenant}';\n"
              "\\endif\n" for tenant in range(1, 6))
    + "".join(f"{text};\n" for text in _LOAD_ISSUE) + "RESET app.tenant_id;\n")
