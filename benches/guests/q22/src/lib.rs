//! Nexmark q22: adds the first three directories of each bid's URL, with null for those that it lacks.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Bid<'a> {
    url: &'a str,
}

#[derive(Row)]
struct Directories<'a> {
    dir1: Option<&'a str>,
    dir2: Option<&'a str>,
    dir3: Option<&'a str>,
}

struct SplitUrl;

impl Operator for SplitUrl {
    type In<'a> = Bid<'a>;
    type Out<'a> = Directories<'a>;
    type State = ();

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, bid: Bid, _: &mut (), cx: &mut Context<Self>) -> Result {
        // The scheme, an empty part and the host come first. On parts this short, an array is a faster pattern than a char.
        let mut parts = bid.url.split(['/']).skip(3);
        cx.emit(Directories { dir1: parts.next(), dir2: parts.next(), dir3: parts.next() });
        Ok(())
    }
}

export!(SplitUrl);
