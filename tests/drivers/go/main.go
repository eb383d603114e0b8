// Plays the scenarios of one Go driver, named by the argument: pgx or sql.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/jackc/pgconn"
	"github.com/lib/pq"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// outcome gives the value, or the SQLSTATE of a server's error.
func outcome(value any, err error) string {
	var fromPgx *pgconn.PgError
	var fromPq *pq.Error
	switch {
	case errors.As(err, &fromPgx):
		return fromPgx.Code
	case errors.As(err, &fromPq):
		return string(fromPq.Code)
	}
	return fmt.Sprint(must(value, err))
}

func main() {
	map[string]func(){"pgx": withPgx, "sql": withDatabaseSQL}[os.Args[1]]()
}
