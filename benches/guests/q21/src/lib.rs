//! Nexmark q21: adds the id of each bid's channel, from its name or else its URL, and drops the bids that have none.

use wasmill_sdk::prelude::*;

const KNOWN_CHANNELS: [(&str, &str); 4] = [("apple", "0"), ("google", "1"), ("facebook", "2"), ("baidu", "3")];

#[derive(Row)]
struct Bid<'a> {
    channel: &'a str,
    url: &'a str,
}

#[derive(Row)]
struct Channel<'a> {
    channel_id: &'a str,
}

struct ChannelIds;

impl Operator for ChannelIds {
    type In<'a> = Bid<'a>;
    type Out<'a> = Channel<'a>;
    type State = ();

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, bid: Bid, _: &mut (), cx: &mut Context<Self>) -> Result {
        let known = KNOWN_CHANNELS.iter().find(|(name, _)| bid.channel.eq_ignore_ascii_case(name)).map(|&(_, id)| id);
        let in_url = || bid.url.split('&').find_map(|parameter| parameter.strip_prefix("channel_id="));
        if let Some(channel_id) = known.or_else(in_url) {
            cx.emit(Channel { channel_id });
        }
        Ok(())
    }
}

export!(ChannelIds);
