package main

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"time"

	"github.com/lib/pq"
)

func scan(row *sql.Row) string {
	var value string
	err := row.Scan(&value)
	return outcome(value, err)
}

// lib/pq parses the unnamed statement in one round trip and binds it in the next, so other
// clients get in between.
func sqlConcurrency(db *sql.DB) {
	var results [8][10]string
	var group sync.WaitGroup
	for worker := range results {
		group.Add(1)
		go func(worker int) {
			defer group.Done()
			for i := range results[worker] {
				results[worker][i] = scan(db.QueryRow(fmt.Sprintf("SELECT $1 + %d00", worker), i))
			}
		}(worker)
	}
	group.Wait()
	fmt.Println("concurrent", results)
}

func sqlTenants(db *sql.DB) {
	visible := must(db.Prepare("TABLE visible"))
	for _, tenant := range []string{"acme", "bolt"} {
		tx := must(db.Begin())
		must(tx.Exec("SELECT set_config('app.tenant', $1, true)", tenant))
		fmt.Println("tenant", scan(tx.Stmt(visible).QueryRow()), scan(visible.QueryRow()))
		check(tx.Commit())
	}
	check(visible.Close())
}

func sqlLock(db *sql.DB) {
	conn := must(db.Conn(ctx))
	must(conn.ExecContext(ctx, "SELECT pg_advisory_lock($1)", 7))
	fmt.Println("taken", scan(db.QueryRow("SELECT pg_try_advisory_xact_lock($1)", 7)))
	fmt.Println("unlock", scan(conn.QueryRowContext(ctx, "SELECT pg_advisory_unlock($1)", 7)))
	check(conn.Close())
}

func sqlCopy(db *sql.DB) {
	tx := must(db.Begin())
	load := must(tx.Prepare(pq.CopyIn("items", "name")))
	for i := 0; i < 100; i++ {
		must(load.Exec(fmt.Sprint("item ", i)))
	}
	check(load.Close())
	check(tx.Commit())
	fmt.Println("copied", scan(db.QueryRow("SELECT count(*) FROM items")))
}

func sqlJobs(db *sql.DB) {
	listener := pq.NewListener("", time.Second, time.Second, nil)
	check(listener.Listen("jobs"))
	check(listener.Ping())
	must(db.Exec("NOTIFY jobs, 'one'"))
	fmt.Println("heard", (<-listener.Notify).Extra)
	check(listener.Close())
}

func sqlCancel(db *sql.DB) {
	sleeping, cancel := context.WithCancel(ctx)
	go func() {
		for scan(db.QueryRow("TABLE sleeper")) == "false" {
		}
		cancel()
	}()
	fmt.Println("cancelled", outcome(db.ExecContext(sleeping, "SELECT pg_sleep(60)")))
}

func withDatabaseSQL() {
	db := must(sql.Open("postgres", ""))
	db.SetMaxIdleConns(8)
	sqlConcurrency(db)
	sqlTenants(db)
	sqlLock(db)
	sqlCopy(db)
	sqlJobs(db)
	sqlCancel(db)
}
