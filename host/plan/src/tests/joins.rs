use super::*;

const JOB: &str = r#"
[source.orders]
type = "file"
path = "orders.jsonl"
columns = { id = "int64", product = "int64", note = "string", tags = "list<string>", at = "timestamp" }
event-time.column = "at"

[source.products]
type = "file"
path = "products.jsonl"
columns = { sku = "int64", price = "int64", tags = "list<string>", at = "timestamp" }
event-time.column = "at"

[join.priced]
left = "orders"
right = "products"
on = { product = "sku" }
prefix = "p_"

[sink.out]
input = "priced"
type = "discard"
"#;

const WITHIN: &str = "join.priced.within.after=15m";
const AS_OF: &str = "join.priced.as-of=true";

/// Makes a source a table with this primary key.
fn table(source: &str, key: &str) -> String {
    format!("source.{source}.format=debezium-json & source.{source}.primary-key={key}")
}

fn with(sets: &str) -> Plan {
    planned(JOB, &Vec::from_iter(sets.split(" & ").filter(|set| !set.is_empty())))
}

fn spec(plan: &Plan) -> &JoinSpec {
    let StepKind::Join(spec) = &step(plan, "priced").kind else { panic!("it is a join") };
    spec
}

fn output(plan: &Plan, port: Port) -> &Output {
    step(plan, "priced").output(port).unwrap()
}

#[test]
fn each_mistake_is_refused() {
    let (orders, products) = (table("orders", "id"), table("products", "price"));
    assert_each_refused(
        JOB,
        &format!(
            "join.priced={{left='orders',on='id'}} => needs the key `right`
            join.priced={{left='orders',right='products'}} => needs the key `on`
            join.priced.on=[] => at least one column
            join.priced.on={{}} => a table of 1 to
            join.priced.on=['at','at'] => lists `at` twice
            join.priced.on=['product'] => unknown column `product`
            join.priced.on={{prodct='sku'}} => did you mean `product`?
            join.priced.on={{note='sku'}} => `note` is string on the left, but `sku` is int64 on the right
            join.priced.on=['tags'] => a list or struct is no key
            join.priced.type=right => `type` cannot be `right`
            join.priced.input=orders => unknown key `input`
            join.priced.left=order => unknown step `order`
            join.priced.left={{from='orders',exchange='broadcast'}} => takes no other `exchange`
            join.priced.within=15m => a table with `before`, `after` or both
            join.priced.within={{}} => a table with `before`, `after` or both
            join.priced.within.later=1m => unknown key `later`
            join.priced.within.before=-1m => -1m
            {AS_OF} & {WITHIN} => `within` does not apply with `as-of`
            {AS_OF} & join.priced.type=full => `inner` or `left` with `as-of`
            join.priced.late=drop => `late` does not apply to a join of tables
            sink.out.input=priced.late => has no output `late`
            {WITHIN} & {products} => `products` has updates and deletes, but a join with `within` takes only inserts
            {AS_OF} & {orders} => `orders` has updates and deletes, but the left of a join with `as-of` takes only
            {AS_OF} & {products} => `on` must hold the primary key of `products`, which is `price`
            {AS_OF} & source.products={{type='file',path='p.csv',columns.sku='int64'}} => which its right input lacks
            join.priced.type=left & sink.out.type=stdout => `priced` has updates and deletes
            source.orders.columns.p_price=int64 => with this prefix, both sides have a column `p_price`"
        ),
    );
}

#[test]
fn a_clash_is_refused_at_the_right_input_with_a_way_out() {
    let errors = attempt(&JOB.replace("prefix = \"p_\"\n", ""), &[]).map(drop).unwrap_err().to_string();
    for part in ["both sides have a column `tags`", "right = \"products\"", "prefix = \"products_\""] {
        assert!(errors.contains(part), "{part:?} is not in:\n{errors}");
    }
}

#[test]
fn the_columns_of_on_appear_once_and_a_late_row_says_its_side() {
    let late = "sink.late={input='priced.late',type='stdout'}";
    let plan = with(&format!("{AS_OF} & {late} & sink.out.type=stdout"));
    let columns = ["id", "product", "note", "tags", "at", "p_price", "p_tags", "p_at"];
    assert_eq!(names(&output(&plan, Port::Main).schema), columns);
    assert_eq!(names(&output(&plan, Port::Late).schema), [&columns[..], &["late_side"]].concat());
    let plan = with(&format!("{AS_OF} & {late} & {}", table("products", "sku")));
    assert_eq!(names(&output(&plan, Port::Late).schema)[columns.len()..], ["late_side", "late_change"]);
}

#[test]
fn only_what_is_read_or_selected_is_stored() {
    let stored = |plan: &Plan| {
        let layout = spec(plan).layout(step(plan, "priced"));
        (arriving(plan, "priced").join(" "), layout[2].1.clone(), layout[3].1.clone())
    };
    let narrow = "sink.out.type=stdout & sink.out.select=['p_price','note']";
    assert_eq!(stored(&with(narrow)), ("product note".into(), "(note string)".into(), "(price int64)".into()));
    let plan = with(&format!("{narrow} & join.priced.select=['note','id','product','p_price']"));
    assert_eq!(stored(&plan), ("id product note".into(), "(id int64, note string)".into(), "(price int64)".into()));
}

#[test]
fn change_kinds_event_time_and_the_primary_key_follow_the_form_and_the_inputs() {
    let [by_id, by_product] = ["id", "product"].map(|key| table("orders", key));
    let [by_sku, by_price] = ["sku", "price"].map(|key| table("products", key));
    let (left, full) = ("join.priced.type=left", "join.priced.type=full");
    for (sets, changes, timed, key) in [
        (String::new(), Changes::InsertOnly, false, ""),
        (left.into(), Changes::Retract, false, ""),
        (format!("{WITHIN} & {full}"), Changes::InsertOnly, true, ""),
        (format!("{AS_OF} & {by_sku}"), Changes::InsertOnly, true, ""),
        (by_id.clone(), Changes::Retract, false, ""),
        (format!("{by_id} & {by_sku}"), Changes::Retract, false, "id"),
        (format!("{by_id} & {by_sku} & {left}"), Changes::Retract, false, "id"),
        (format!("{by_id} & {by_sku} & {full}"), Changes::Retract, false, ""),
        (format!("{by_id} & {by_sku} & join.priced.drop=id"), Changes::Retract, false, ""),
        (format!("{by_id} & {by_price}"), Changes::Retract, false, "id p_price"),
        (format!("{by_product} & {by_price}"), Changes::Retract, false, "p_price"),
        (format!("{by_product} & {by_price} & {left}"), Changes::Retract, false, "product p_price"),
        (format!("{by_product} & {by_sku} & {full}"), Changes::Retract, false, "product"),
    ] {
        let plan = with(&sets);
        let main = output(&plan, Port::Main);
        assert_eq!((main.changes, main.timed, &*main.primary_key.join(" ")), (changes, timed, key), "{sets}");
    }
}

#[test]
fn a_sink_of_upserts_takes_a_join_through_a_reconciling_step() {
    let sink = "sink.out={input='priced',type='kafka',brokers='localhost:9092',topic='t',key='id'}";
    let tables = format!("{} & {} & {sink}", table("orders", "id"), table("products", "sku"));
    assert_eq!(step(&with(&tables), "out.reconcile").inputs[0].key_fields()[0].name, "id");
}

#[test]
fn a_plan_shows_the_form_the_state_and_the_fate_of_late_rows() {
    for (sets, parts) in [
        (WITHIN, ["inner join on product = sku, from 0s before to 15m after", "fails on a late row"]),
        (&format!("{AS_OF} & late=drop"), ["as of the left's time", "drops late rows"]),
        ("join.priced.type=full", ["full join on product = sku, as tables", "stateful: every row of both tables"]),
    ] {
        let shown = render(&with(sets), PlanFormat::Text);
        assert!(parts.iter().all(|part| shown.contains(part)), "{parts:?} are not in:\n{shown}");
    }
}

#[test]
fn a_joins_changes_reach_any_sink_in_the_order_of_their_primary_key() {
    let text = format!(
        "{ORDERS}{}[join.j]\nleft = 'orders'\nright = 'others'\non = {{ amount = 'id' }}\nprefix = 'r_'\n[sink.out]\ninput = 'j'\ntype = 'stdout'",
        ORDERS.replace("source.orders", "source.others")
    );
    for key in ["sink.out.format=debezium-json", "sink.out.change-column=op"] {
        assert_eq!(names(&step(&planned(&text, &[key]), "out.reconcile").key_fields()), ["id"]);
    }
}
