//! The three tables of the Nexmark benchmark, from the nexmark crate.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray, TimestampMicrosecondArray};
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Event, EventType};
use serde::Serialize;
use wasmill_api::{ColumnType, Fault, SourceColumn, UTC};
use wasmill_formats::position::Kind;

use super::{Events, Generator, Offer, Run, choose};

/// 2015-07-15T00:00:00Z. The crate would start at the present, and no two runs would agree.
const BASE_TIME_MILLIS: u64 = 1_436_918_400_000;

/// Makes one column of some events.
type Getter = fn(&[Event]) -> ArrayRef;

/// The names, types and getters of an event's fields.
macro_rules! fields {
    ($event:ident: $($field:ident $type:ident),+) => {
        &[$((stringify!($field), ColumnType::$type, (|events| {
            let values = events.iter().filter_map(|event| match event {
                Event::$event(event) => Some(&event.$field),
                _ => None,
            });
            fields!(@$type values)
        }) as Getter)),+]
    };
    (@Int64 $values:ident) => { Arc::new(Int64Array::from_iter_values($values.map(|&value| value as i64))) };
    (@String $values:ident) => { Arc::new($values.map(Some).collect::<StringArray>()) };
    (@Timestamp $values:ident) => {
        Arc::new(TimestampMicrosecondArray::from_iter_values($values.map(|&millis| millis as i64 * 1000)).with_timezone(UTC))
    };
}

/// The tables of the Nexmark benchmark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum NexmarkTable {
    /// People who register.
    Person,
    /// Auctions that open.
    Auction,
    /// Bids on them.
    Bid,
}

impl NexmarkTable {
    pub(super) fn columns(self) -> &'static [Offer<Getter>] {
        match self {
            Self::Person => {
                fields!(Person: id Int64, name String, email_address String, credit_card String, city String, state String,
                date_time Timestamp, extra String)
            }
            Self::Auction => {
                fields!(Auction: id Int64, item_name String, description String, initial_bid Int64, reserve Int64,
                date_time Timestamp, expires Timestamp, seller Int64, category Int64, extra String)
            }
            Self::Bid => {
                fields!(Bid: auction Int64, bidder Int64, price Int64, channel String, url String, date_time Timestamp,
                extra String)
            }
        }
    }
}

#[derive(Clone)]
pub struct Nexmark {
    /// Absent only while it is being moved to another event.
    generator: Option<EventGenerator>,
    getters: Vec<Getter>,
}

/// One table's share of the first `events` events.
pub(super) fn nexmark(
    table: NexmarkTable,
    events: Option<u64>,
    columns: &[SourceColumn],
) -> Result<Generator<Nexmark>, Fault> {
    let config = NexmarkConfig { base_time: BASE_TIME_MILLIS, ..NexmarkConfig::default() };
    let [people, auctions, bids] =
        [config.person_proportion, config.auction_proportion, config.bid_proportion].map(|share| share as u64);
    // Events come in rounds: people, then auctions, then bids.
    let (event_type, before, share) = match table {
        NexmarkTable::Person => (EventType::Person, 0, people),
        NexmarkTable::Auction => (EventType::Auction, people, auctions),
        NexmarkTable::Bid => (EventType::Bid, people + auctions, bids),
    };
    let round = people + auctions + bids;
    let count = events.map(|events| events / round * share + (events % round).saturating_sub(before).min(share));
    let generator = Some(EventGenerator::new(config).with_type_filter(event_type));
    Ok(Generator { events: Nexmark { generator, getters: choose(columns, table.columns())? }, count })
}

impl Events for Nexmark {
    const NAME: &str = "nexmark";
    const KIND: Kind = Kind::Nexmark;
    const MAX_ROWS: usize = 8192;

    fn columns(&mut self, run: Run) -> Vec<ArrayRef> {
        self.generator = self.generator.take().map(|generator| generator.with_offset(run.first).with_step(run.step));
        let wanted = if self.getters.is_empty() { 0 } else { run.count };
        let events: Vec<Event> = self.generator.iter_mut().flatten().take(wanted).collect();
        self.getters.iter().map(|getter| getter(&events)).collect()
    }
}
