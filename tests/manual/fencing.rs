//! The Lua and the SQL that refuse a holder who is too late.

use super::plan::{Kind, blocks};
use super::process::{output, python};
use dlock_harness::Server;

#[test]
fn scripts_write_only_for_the_holder() {
    for block in blocks(Kind::Lua) {
        let server = Server::start();
        let mut conn = server.conn();
        conn.call("DLOCK.ACQUIRE lock holder 60000").int();
        for (owner, error, written) in [("other", Some("NOTHELD"), 0), ("holder", None, 1)] {
            let words = ["EVAL", &block.text, "2", "lock", "data", owner, "1"];
            let reply = conn.call_args(&words.map(str::as_bytes));
            assert_eq!(reply.code(), error, "{block}: {reply:?}");
            assert_eq!(conn.call("EXISTS data").int(), written, "{block}");
        }
    }
}

/// Prints how many rows each step matches. The holder of token 1 reads, and then pauses.
const TWO_HOLDERS: &str = "
import sqlite3, sys
read, write = (line for line in sys.argv[1].splitlines() if line.startswith('UPDATE'))
db = sqlite3.connect(':memory:')
db.execute('CREATE TABLE stock AS SELECT 7 AS id, 0 AS fence, 10 AS units')
for statement, token in (read, 1), (read, 2), (write, 1), (read, 1), (write, 2):
    before = db.total_changes
    db.execute(statement, {'token': token, 'units': 9}).fetchall()
    print(db.total_changes - before, end=' ')
";

#[test]
fn sql_refuses_the_earlier_holder() {
    for block in blocks(Kind::Sql) {
        let rows = output(&block, python().args(["-c", TWO_HOLDERS, &block.text]));
        assert_eq!(rows, "1 1 0 0 1 ", "{block}");
    }
}
