//! Turns stored bytes into UTF-8: decompresses and transcodes, going by the first bytes.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::bufread::GzDecoder;
use wasmill_api::Fault;

use crate::ReadOptions;
use crate::names::quote;

pub type Stream = Box<dyn Read + Send>;

/// So many first bytes tell gzip and zstd.
pub const MAGIC_BYTES: u64 = 4;
const BUFFER_BYTES: usize = 32 << 10;
const DAMAGED: &str = "which is damaged or cut short";

/// The encoding that the job states.
pub fn stated_encoding(options: &ReadOptions) -> Result<Option<&'static Encoding>, Fault> {
    let find = |label: &String| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Fault::refused(format!(
                "unknown `encoding` {}; use a WHATWG label such as utf-8, utf-16le, windows-1252, shift_jis or gbk",
                quote(label)
            ))
        })
    };
    options.encoding.as_ref().map(find).transpose()
}

/// The text in `stored`, and whether that is the stored bytes themselves.
pub fn unwrap(stored: Stream, stated: Option<&'static Encoding>) -> io::Result<(Stream, bool)> {
    let (head, stored) = peek(stored)?;
    let ((head, text), stored_as_is) = match head[..] {
        [0x1f, 0x8b, ..] => (peek(Box::new(Members(Some(GzDecoder::new(buffered(stored))))))?, false),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            (peek(Box::new(unzstd(buffered(stored))?))?, false)
        }
        _ => ((head, stored), true),
    };
    if let Some(advice) = not_text(&head) {
        return Err(io::Error::new(io::ErrorKind::Unsupported, advice));
    }
    let unmarked = match head[..] {
        [1..=127, 0, 1..=127, 0, ..] => UTF_16LE,
        [0, 1..=127, 0, 1..=127, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let encoding = Encoding::for_bom(&head).map(|(marked, _)| marked).or(stated).unwrap_or(unmarked);
    if encoding == UTF_8 {
        return Ok((text, stored_as_is));
    }
    let input = buffered(text);
    let decoder = Some(encoding.new_decoder_with_bom_removal());
    Ok((Box::new(Transcoder { input, decoder, output: Cursor::default() }), false))
}

fn buffered(stream: Stream) -> BufReader<Stream> {
    BufReader::with_capacity(BUFFER_BYTES, stream)
}

/// A decoder that allows the 2 GiB window of `zstd --long=31`. Only as much of it is touched as there is text.
pub fn unzstd<R: BufRead>(packed: R) -> io::Result<zstd::Decoder<'static, R>> {
    let mut decoder = zstd::Decoder::with_buffer(packed)?;
    decoder.window_log_max(31)?;
    Ok(decoder)
}

/// Whether these first bytes are those of gzip or zstd.
pub fn is_packed(head: &[u8]) -> bool {
    matches!(head, [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..])
}

fn not_text(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        [b'P', b'A', b'R', b'1', 0x15, ..] => "this is Parquet; read it from a file, with format = \"parquet\"",
        [b'P', b'K', 3, 4, ..] => "this is a zip archive or a workbook; unpack it, or save it as CSV",
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            "this is compressed with bzip2 or xz; unpack it, or use gzip or zstd"
        }
        [4, 0x22, 0x4d, 0x18, ..] => "this is compressed with LZ4; unpack it, or use gzip or zstd",
        [0xff, 6, 0, 0, b's', b'N', ..] => "this is compressed with Snappy; unpack it, or use gzip or zstd",
        [0x1f, 0x9d, ..] => "this is compressed with `compress`; unpack it, or use gzip or zstd",
        [b'7', b'z', 0xbc, 0xaf, ..] => "this is a 7z archive; unpack it",
        [b'O', b'b', b'j', 1, ..] => "this is Avro; read it from a file, with format = \"avro\"",
        _ if is_packed(head) => "this is compressed twice; unpack it once",
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "this is UTF-32; save it as UTF-8",
        _ => return None,
    })
}

/// The first bytes, and the whole stream again. It stops at a line end, after which a pipe may pause.
fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let (mut head, mut length) = (vec![0; 6], 0);
    while length < head.len() && !head[..length].iter().any(|byte| matches!(byte, b'\n' | b'\r')) {
        match stream.read(&mut head[length..]) {
            Ok(0) => break,
            Ok(count) => length += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    head.truncate(length);
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// What an error from [`unwrap`] or its stream means for the job.
pub fn fault(name: &str, error: &io::Error) -> Fault {
    if error.raw_os_error().is_some() || error.get_ref().is_some_and(|cause| cause.is::<crate::StoreError>()) {
        Fault::io(format_args!("cannot read {name}"), error)
    } else if error.kind() == io::ErrorKind::Unsupported {
        Fault::lasting(format!("{name}: {error}"))
    } else if error.to_string() == "Dictionary mismatch" {
        Fault::lasting(format!("{name}: this is compressed with a zstd dictionary; unpack it, or use none"))
    } else {
        Fault::lasting(format!("cannot decompress {name}, {DAMAGED} ({error}); get a whole copy"))
    }
}

/// Whether a [`fault`] is of an archive that is not whole.
pub fn is_damage(fault: &Fault) -> bool {
    fault.message.contains(DAMAGED)
}

/// The text of gzip's members. As gzip does, it passes over the zeros with which tapes and disks pad a file.
struct Members(Option<GzDecoder<BufReader<Stream>>>);

impl Read for Members {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.0.as_mut().filter(|_| !into.is_empty()) {
            if let count @ 1.. = member.read(into)? {
                return Ok(count);
            }
            let rest = member.get_mut().fill_buf()?;
            match rest.iter().take_while(|&&byte| byte == 0).count() {
                _ if rest.is_empty() => break,
                0 => self.0 = self.0.take().map(|member| GzDecoder::new(member.into_inner())),
                zeros => member.get_mut().consume(zeros),
            }
        }
        Ok(0)
    }
}

struct Transcoder {
    input: BufReader<Stream>,
    /// Absent once the input has ended.
    decoder: Option<encoding_rs::Decoder>,
    output: Cursor<Vec<u8>>,
}

impl Read for Transcoder {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.output.read(into)?;
            let (0, Some(decoder)) = (count, &mut self.decoder) else { return Ok(count) };
            let input = self.input.fill_buf()?;
            let last = input.is_empty();
            self.output.set_position(0);
            let output = self.output.get_mut();
            output.resize(input.len() * 3 + 16, 0);
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(input, output, last);
            output.truncate(written);
            self.input.consume(read);
            match result {
                // This byte is never UTF-8, so its record is rejected and not quietly patched.
                DecoderResult::Malformed(..) => output.push(0xff),
                DecoderResult::InputEmpty if last => self.decoder = None,
                _ => {}
            }
        }
    }
}
