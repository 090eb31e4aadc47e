//! A Kafka source's keys, and those of its connection.

use wasmill_api::Text;
use wasmill_kafka::{KafkaSource, TopicStart};

use super::*;
use crate::StepKind;

const JOB: &str = "
    name = 'shop'
    sink.out = { input = 'in', type = 'discard' }
    [source.in]
    type = 'kafka'
    brokers = ['a:9092', 'b:9092, [::1]:9093']
    topic = 'orders'
    columns = { n = 'int64', t = 'timestamp', id = { type = 'string', from = '$key' } }
";

fn source(overrides: &[&str]) -> KafkaSource {
    match planned(JOB, overrides).logical.steps.remove(0).kind {
        StepKind::Source(spec) => spec.connector.get::<KafkaSource>().unwrap().clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn properties_are_named_with_or_without_quotes_and_keep_secrets_as_references() {
    let properties = "source.in.properties={ fetch.min.bytes = 5, 'check.crcs' = false, sasl.password.secret = 'PW' }";
    let kafka = source(&[properties, "source.in.start=1970-01-01T01:00:01+01:00"]);
    let plain = |text: &str| Text::Plain(text.to_owned());
    let expected = [
        ("check.crcs", plain("false")),
        ("fetch.min.bytes", plain("5")),
        ("sasl.password", Text::Secret { secret: "PW".into() }),
    ];
    assert_eq!(kafka.client.properties, expected.map(|(name, text)| (name.to_owned(), text)).into());
    assert_eq!(kafka.client.brokers, plain("a:9092,b:9092,[::1]:9093"));
    assert_eq!((kafka.start, kafka.group.as_deref()), (TopicStart::TimeMillis(1000), Some("wasmill.shop.in")));
}

#[test]
fn what_would_break_a_guarantee_or_cannot_be_meant_is_refused() {
    let cases = "
        properties.isolation.level=read_uncommitted => the property `isolation.level` cannot be set
        properties.topic.auto.offset.reset=latest => `start` and `lost-offsets` say where to begin
        properties={ a.b = 1, 'a.b' = 2 } => the property `a.b` is set twice
        properties.ssl.key.pem=text => `ssl.key.pem` of step `in` must be a secret
        brokers=localhost => `brokers` must be `HOST:PORT`
        brokers=SSL://a:9092 => chosen with `security.protocol`
        topic=a b => cannot be the name of a topic
        topic=['a', 'a'] => lists `a` twice
        topic-pattern=a.* => does not apply beside `topic-pattern`
        start=yesterday => `earliest`, `latest`, `committed` or a time
        start=1969-01-01T00:00:00Z => a time since 1970
        start=2020-01-01T00:00:00Z & end=2019-01-01T00:00:00Z => must be later than `start`
        start=committed & group=false => `group` must be a name
        end=latest & watch=1s => does not apply beside `end`
        path=x => does not apply to a `kafka` source
        format=csv => `format` cannot be `csv`
        format=avro => needs the key `schema-registry`
        schema-registry=http://r => does not apply without `avro`
        format=avro & schema-registry=r:8081 => starts with `http://`
        format=avro & schema-registry=http://ann:pw@r => holds a login
        format=avro & schema-registry={ url = 'http://r', token = 't' } => `schema-registry.token` of step `in` must be a secret
        columns.id.from=$ofset => a message has no part `$ofset`
        columns.id.from=$offset => `$offset` is int64, not string
        format=raw & columns.id.from=a.b => a `raw` value has no field `a.b`
        upsert=true & primary-key=n => `n` comes from the value, which a tombstone lacks
        upsert=true & primary-key=id & event-time.column=t => `t` comes from the value";
    let within_source = |case: &str| format!("source.in.{}\n", case.trim().replace(" & ", " & source.in."));
    assert_each_refused(JOB, &cases.trim().lines().map(within_source).collect::<String>());
}
