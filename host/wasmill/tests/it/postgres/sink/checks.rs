//! What `check` and a start refuse, and how a server is reached.

use super::{changelog_job, changes, contents, count, job, numbered};
use crate::postgres::server::{Options, Postgres};
use crate::support::{Folder, Process};

/// Runs the SQL that follows each `lead` in a refusal.
fn follow(server: &Postgres, said: &str, lead: &str) {
    said.lines().filter_map(|line| line.split_once(lead)).for_each(|(_, sql)| _ = server.sql(sql));
}

#[test]
fn check_gives_the_sql_for_a_missing_table_and_for_missing_rights() {
    let server = Postgres::start();
    server.sql("CREATE ROLE ann LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC");
    let job = job(
        &server.url_as("ann", ""),
        "id = 'int64'",
        &numbered(0..4),
        "aggregate.n = { input = 'in', key-by = ['id'], aggregate.n = 'count' }",
    );
    let text = std::fs::read_to_string(job.path("job.toml")).unwrap();
    job.call("check job.toml", 2).says(&["CREATE TABLE t (\"id\" bigint);"]);
    job.write("job.toml", text.replace("input = 'in', type", "errors-on-changelog = true, input = 'n', type"));
    follow(&server, &job.call("check job.toml", 2).says(&["PRIMARY KEY (\"id\")"]).stderr, "make it with: ");
    server.sql("ALTER TABLE t ADD own serial");
    let said = job.call("check job.toml", 2);
    said.says(&["GRANT INSERT, SELECT, UPDATE, DELETE ON public.t TO ann", "t_own_seq", "wasmill_markers"]);
    ["is missing: ", "so run: "].iter().for_each(|lead| follow(&server, &said.stderr, lead));
    job.call("run job.toml", 0);
    assert_eq!(count(&server), 4);
}

#[test]
fn check_gives_the_sql_for_a_barred_schema_and_for_an_identity_column() {
    let server = Postgres::start();
    server.sql(
        r#"CREATE ROLE ann LOGIN; CREATE SCHEMA "App"; GRANT CREATE ON SCHEMA "App" TO ann;
           CREATE TABLE "App".t (s text PRIMARY KEY, id int GENERATED ALWAYS AS IDENTITY); GRANT ALL ON "App".t TO ann;
           CREATE VIEW t AS TABLE "App".t"#,
    );
    let job = changelog_job(&server.url_as("ann", ""), &changes("+7=a"));
    let text = std::fs::read_to_string(job.path("job.toml")).unwrap();
    job.write("job.toml", text.replace("table = 't'", r#"table = '"App".t'"#).replace("['id']", "['s']"));
    for lead in ["table's schema: ", "so run: "] {
        follow(&server, &job.call("check job.toml", 2).says(&[lead]).stderr, lead);
    }
    job.call("run job.toml", 0);
    assert_eq!(contents(&server), "7=a");
}

#[test]
fn check_names_every_column_that_does_not_fit() {
    let server = Postgres::start();
    server.sql(
        "CREATE TABLE t (id int, price int, name text, made int GENERATED ALWAYS AS (id) STORED, due date NOT NULL)",
    );
    let job = job(&server.url(), "id = 'int64', price = 'float64', nme = 'string', made = 'int64'", "", "");
    job.call("check job.toml", 2).says(&[
        "`price` is float64 in the job, but integer",
        "no column `nme`",
        "`made` of public.t is always generated",
        "`due` of public.t is NOT NULL",
    ]);
    assert_eq!(server.sql("SELECT to_regclass('wasmill_markers') IS NULL"), "t");
}

#[test]
fn tls_and_passwords_work_and_no_secret_is_shown() {
    let server = Postgres::with(Options { secure: true, ..Options::default() });
    server.sql(
        "CREATE TABLE t (id int); CREATE ROLE ann LOGIN SUPERUSER PASSWORD 'p@ss/word'; CREATE ROLE cat LOGIN SUPERUSER;
         SET password_encryption = md5; CREATE ROLE bob LOGIN SUPERUSER PASSWORD 'old-word'",
    );
    let (job, data) = (job("URL", "id = 'int64'", &numbered(0..50_000), ""), server.folder().join("data"));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -days 2 -subj /CN=cat -keyout cat.key \
                   -out cat.pem -passout pass:key-word";
    Process::start(job.program("openssl").args(request.split_whitespace())).finish(0);
    std::fs::write(data.join("root.crt"), std::fs::read(job.path("cat.pem")).unwrap()).unwrap();
    let lines = "local all all trust\nhostssl all bob 127.0.0.1/32 md5\nhostssl all cat 127.0.0.1/32 cert\n";
    let rest = std::fs::read_to_string(data.join("pg_hba.conf")).unwrap();
    std::fs::write(data.join("pg_hba.conf"), format!("{lines}{rest}")).unwrap();
    server.sql("ALTER SYSTEM SET ssl_ca_file = 'root.crt'");
    server.restart();

    let text = std::fs::read_to_string(job.path("job.toml")).unwrap();
    job.write("job.toml", text.replace("URL", "postgres://ann:old-word@127.0.0.1/db"));
    assert!(!job.call("check job.toml", 2).says(&["must be a secret"]).stderr.contains("old-word"));
    job.write("job.toml", text.replace("'URL'", "{ secret = 'PG' }"));
    let call = |job: &Folder, command: &str, url: &str, status| {
        let said = Process::start(job.command(command).env("PG", url)).finish(status);
        assert!(!format!("{said:?}").contains("-word"), "{said:?}");
        said
    };
    let ann = server.url_as("ann", "p%40ss%2Fword");
    let bare = ann.split('?').next().unwrap();
    call(&job, "run job.toml", &format!("{ann}&channel_binding=require"), 0);
    assert_eq!(count(&server), 50_000);
    for url in [
        format!("{bare}?sslmode=allow"),
        server.url_as("bob", "old-word"),
        server.url_as("cat", "") + "&sslcert=cat.pem&sslkey=cat.key&sslpassword=key-word",
        format!("postgres://ann@/postgres?host={}&port={}", server.folder().display(), server.port()),
        ann.replace("127.0.0.1", "localhost") + "&sslmode=verify-ca",
    ] {
        call(&job, "check job.toml", &url, 0);
    }
    for (url, cause) in [
        (server.url_as("ann", "wrong-word"), "password authentication failed"),
        (server.url_as("ann", ""), "asks for a password"),
        (server.url_as("bob", "old-word") + "&channel_binding=require", "no SCRAM"),
        (format!("{bare}?sslmode=verify-full"), "not trusted"),
        (ann.replace("127.0.0.1", "localhost"), "not trusted"),
        (format!("{bare}?sslmode=disable"), "pg_hba.conf"),
    ] {
        call(&job, "check job.toml", &url, 2).says(&[cause]);
    }
}
