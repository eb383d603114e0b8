<?php
// PHP's PDO, which prepares by the protocol and frees with SQL DEALLOCATE.
declare(strict_types=1);

// The rows of a statement, or its SQLSTATE.
function run(PDO $connection, string $sql, array $values = []): string
{
    try {
        $statement = $connection->prepare($sql);
        $statement->execute($values);
        return json_encode($statement->fetchAll(PDO::FETCH_NUM));
    } catch (PDOException $error) {
        return $error->getCode();
    }
}

function say(string ...$words): void
{
    echo implode(' ', $words), "\n";
}

function tenants(PDO $a, PDO $b): void
{
    $a->exec("SET NAMES 'utf8'");
    say('set', run($a, "SET app.tenant = 'acme'"), run($b, 'TABLE visible'));
    $b->beginTransaction();
    say('local', run($b, 'SELECT set_config(?, ?, true)', ['app.tenant', 'bolt']));
    say('tenants', run($a, 'TABLE visible'), run($b, 'TABLE visible'));
    $b->commit();
    say('after', run($a, 'TABLE visible'), run($b, 'TABLE visible'));
}

function insertIds(PDO $a, PDO $b): void
{
    foreach (range(1, 4) as $round) {
        run($a, 'INSERT INTO items (name) VALUES (?)', ["a $round"]);
        run($b, 'INSERT INTO items (name) VALUES (?)', ["b $round"]);
        say('ids', $a->lastInsertId(), $b->lastInsertId(), $a->lastInsertId('items_id_seq'));
    }
    say('nothing inserted', run(new PDO('pgsql:'), 'SELECT lastval()'));
}

// Its DEALLOCATE fails in the aborted transaction, so the statement stays.
function failure(PDO $a, PDO $b): void
{
    $a->beginTransaction();
    say('duplicate', run($a, 'INSERT INTO items (name) VALUES (?)', ['b 1']), run($a, 'SELECT 1'));
    $a->rollBack();
    say('goes on', run($a, 'SELECT count(*) FROM items'), run($b, 'SELECT count(*) FROM items'));
}

// A scrollable statement is a cursor WITH HOLD.
function cursor(PDO $a, PDO $b): void
{
    $cursor = $a->prepare('SELECT name FROM items ORDER BY id', [PDO::ATTR_CURSOR => PDO::CURSOR_SCROLL]);
    $cursor->execute();
    foreach ([PDO::FETCH_ORI_LAST, PDO::FETCH_ORI_PRIOR, PDO::FETCH_ORI_FIRST] as $direction) {
        say('scrolled', $cursor->fetch(PDO::FETCH_NUM, $direction)[0], run($b, 'SELECT 1'));
    }
}

function bulk(PDO $a, PDO $b): void
{
    $a->exec('CREATE TEMP TABLE staging (name text)');
    $a->pgsqlCopyFromArray('staging', ['x', 'y']);
    say('copied', json_encode($a->pgsqlCopyToArray('staging')), run($b, 'TABLE staging'));

    $b->beginTransaction();
    $id = $b->pgsqlLOBCreate();
    $object = $b->pgsqlLOBOpen($id, 'w');
    fwrite($object, 'large');
    fclose($object);
    $b->commit();
    say('large object', run($a, "SELECT encode(lo_get(?), 'escape')", [$id]));
}

$connections = [new PDO('pgsql:'), new PDO('pgsql:')];
foreach (['tenants', 'insertIds', 'failure', 'cursor', 'bulk'] as $scenario) {
    $scenario(...$connections);
}
