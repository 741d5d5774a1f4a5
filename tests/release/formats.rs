//! What the first release makes of holds that were taken with later commands and options.

use crate::first_release;
use crate::support::{Checks, start};
use std::fs;

#[test]
fn it_opens_an_rdb_file_whose_holds_need_nothing_new() {
    let (writer, mut conn) = start();
    let token = conn.token("DLOCK.MACQUIRE 2 x y a 600000 KEEP 1000 HOLDING 1 7");
    conn.expect(
        "DLOCK.MRENEW 2 x y a 900000 => 900000
         DLOCK.DOWNGRADE y a => 800000..900000
         DLOCK.ACQUIRE y b 600000 SHARED LIMIT 9 WEIGHT 1 => token
         DLOCK.ACQUIRE y heavy 600000 SHARED LIMIT 9 WEIGHT 2 => token
         DLOCK.RELEASE y heavy => 0
         SAVE",
    );
    let rdb = fs::read(writer.dir().join("dump.rdb")).unwrap();
    let reader = first_release().file("dump.rdb", rdb).start();
    reader.conn().expect_lock("y", &["a", "b"], &[]);
    reader.conn().expect(&format!(
        "DLOCK.CHECK x a TOKEN {token} => 800000..900000
         DLOCK.CHECK y a TOKEN {token} => 800000..900000"
    ));
}

#[test]
fn it_refuses_a_record_in_format_2() {
    for options in ["SHARED LIMIT 3 WEIGHT 2", "MINHOLD 600000"] {
        let (writer, mut conn) = start();
        conn.expect(&format!("DLOCK.ACQUIRE k a 600000 {options} => token\nSAVE"));
        let rdb = fs::read(writer.dir().join("dump.rdb")).unwrap();
        let log = first_release().file("dump.rdb", rdb).try_start().err().expect("a refusal");
        assert!(log.contains("format 2"), "{log}");

        let (reader, payload) = (first_release().start(), conn.call("DUMP k"));
        let reply = reader.conn().call_args(&[b"RESTORE", b"k", b"0", payload.bytes()]);
        assert_eq!(reply.code(), Some("ERR"));
    }
}
