//! What `check` says of a server, a user or a table that is not ready.

use super::{Mirror, table};
use crate::postgres::server::{Options, Postgres};

#[test]
fn check_names_all_that_is_missing_and_its_statements_mend_it() {
    let server = Postgres::with(Options { secure: false, settings: &[] });
    let tables = table(5)
        + "CREATE ROLE reader LOGIN PASSWORD 'pw'; ALTER TABLE t ENABLE ROW LEVEL SECURITY, REPLICA IDENTITY NOTHING";
    let mirror = Mirror::on(server, &tables, "");
    mirror.job.write("url", mirror.server.url_as("reader", "pw"));
    let statements = [
        r#"GRANT SELECT ON public.t TO "reader""#,
        r#"ALTER ROLE "reader" BYPASSRLS"#,
        r#"ALTER ROLE "reader" REPLICATION"#,
        "ALTER TABLE public.t REPLICA IDENTITY FULL",
        r#"CREATE PUBLICATION "wasmill_job_t" FOR TABLE ONLY public.t WITH (publish_via_partition_root = true)"#,
    ];
    mirror.job.call("check job.toml", 2).says(&statements);
    mirror.start("").finish(2).says(&statements);
    statements.iter().for_each(|statement| _ = mirror.server.sql(statement));
    mirror.job.call("check job.toml", 0);
    assert_eq!(mirror.server.sql("SELECT count(*) FROM pg_replication_slots"), "0");
    mirror.settle(&mut mirror.start(""));
}

#[test]
fn check_refuses_a_server_table_or_publication_that_would_lose_changes() {
    let server = Postgres::with(Options { secure: false, settings: &["wal_level=replica", "max_replication_slots=0"] });
    let tables = table(1)
        + "CREATE TABLE bare (n int); CREATE VIEW v AS TABLE t; CREATE UNLOGGED TABLE loose (id int PRIMARY KEY);
           CREATE PUBLICATION part FOR TABLE t WHERE (id > 0) WITH (publish = 'insert'); CREATE PUBLICATION empty";
    let mirror = Mirror::on(server, &tables, "");
    for (setting, reasons) in [
        ("table=t", &["ALTER SYSTEM SET wal_level = logical", "ALTER SYSTEM SET max_replication_slots"][..]),
        ("table=bare", &["it has no primary key", "REPLICA IDENTITY FULL"]),
        ("table=v", &["is not a table", "follow = false"]),
        ("table=loose", &["ALTER TABLE public.loose SET LOGGED"]),
        ("table=baer", &["there is no table `baer`"]),
        ("upsert=false", &["ALTER TABLE public.t REPLICA IDENTITY FULL"]),
        ("publication=part", &["publish = 'insert, update, delete, truncate'", "leaves out rows or columns"]),
        ("publication=empty", &[r#"ALTER PUBLICATION "empty" ADD TABLE ONLY public.t"#]),
        ("columns.bdy=string", &["public.t has no column `bdy`", "`body`"]),
        ("slot=Upper", &["lower-case"]),
    ] {
        mirror.job.call(&format!("check job.toml --set source.t.{setting}"), 2).says(reasons);
    }
    assert_eq!(mirror.server.sql("SELECT count(*) FROM pg_publication"), "2");
    mirror.server.stop();
    mirror.job.call("check job.toml", 2).says(&["job.toml:", "the table's columns come from its server"]);
}

#[test]
fn a_job_is_stopped_and_its_state_read_while_the_server_is_away() {
    let mirror = Mirror::new(&table(5), "");
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    mirror.server.stop();
    mirror.stop(run);
    assert!(mirror.job.call("state ls job.toml", 0).stdout.contains("t.normalize"));
}
