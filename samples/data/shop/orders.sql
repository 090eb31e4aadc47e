create table orders (id bigint generated always as identity primary key, merchant text not null, cents bigint not null);
create table order_totals (
    merchant text, needs_review boolean, orders bigint, cents bigint, worst bigint, primary key (merchant, needs_review)
);

insert into orders (merchant, cents)
select (array['bakery', 'bookshop', 'casino', 'newcomer'])[1 + n % 4], n * 7919 % 30000 from generate_series(1, 1000) n;
