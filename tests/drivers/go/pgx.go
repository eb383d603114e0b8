package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v4"
)

var ctx = context.Background()

// first gives the first row of a query. pgx prepares and caches every text.
func first(conn *pgx.Conn, sql string, values ...any) string {
	var row []any
	rows, _ := conn.Query(ctx, sql, values...) // rows.Err repeats the error.
	if rows.Next() {
		row = must(rows.Values())
	}
	rows.Close()
	return outcome(row, rows.Err())
}

func pgxTenants(a, b *pgx.Conn) {
	fmt.Println("from startup", first(a, "TABLE visible"), first(b, "TABLE visible"))
	must(a.Exec(ctx, "SELECT set_config('app.tenant', $1, false)", "bolt"))
	fmt.Println("changed", first(a, "TABLE visible"), first(b, "TABLE visible"))
	must(a.Exec(ctx, "RESET ALL"))
	fmt.Println("reset", first(a, "TABLE visible"))
}

func pgxMigration(a, b *pgx.Conn) {
	fmt.Println("before", first(a, "TABLE shapes"))
	must(b.Exec(ctx, "ALTER TABLE shapes ADD b int DEFAULT 2"))
	fmt.Println("fresh", first(b, "TABLE shapes"))
	fmt.Println("stale, then cured", first(a, "TABLE shapes"), first(a, "TABLE shapes"))
}

// A batch is one implicit transaction, so a local setting lasts to its end.
func pgxBatches(a, b *pgx.Conn) {
	for range [2]int{} {
		var batch pgx.Batch
		batch.Queue("SELECT set_config('app.tenant', $1, true)", "bolt")
		batch.Queue("INSERT INTO items (name) SELECT body FROM notes")
		fmt.Println("batch", outcome("ok", b.SendBatch(ctx, &batch).Close()))
		fmt.Println("after", first(b, "TABLE visible"), first(a, "TABLE items"))
	}
	rows := pgx.CopyFromRows([][]any{{"x"}, {"y"}})
	fmt.Println("copy", must(a.CopyFrom(ctx, pgx.Identifier{"items"}, []string{"name"}, rows)))
}

func pgxLargeObject(a, b *pgx.Conn) {
	tx := must(a.Begin(ctx))
	objects := tx.LargeObjects()
	id := must(objects.Create(ctx, 0))
	must(must(objects.Open(ctx, id, pgx.LargeObjectModeWrite)).Write([]byte("large")))
	check(tx.Commit(ctx))
	fmt.Println("large object", first(b, "SELECT lo_get($1)", id))
}

func pgxJobs(a, b *pgx.Conn) {
	must(a.Exec(ctx, "LISTEN jobs"))
	must(b.Exec(ctx, "SELECT pg_notify($1, $2)", "jobs", "one"))
	fmt.Println("heard", must(a.WaitForNotification(ctx)).Payload)
}

func withPgx() {
	a := must(pgx.Connect(ctx, "app.tenant=acme"))
	b := must(pgx.Connect(ctx, ""))
	pgxTenants(a, b)
	pgxMigration(a, b)
	pgxBatches(a, b)
	pgxLargeObject(a, b)
	pgxJobs(a, b)
}
