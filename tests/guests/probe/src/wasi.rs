//! The commands that try WASI.

use std::fmt::Debug;

use wasip2::cli::{environment, exit, stderr, stdin, stdout};
use wasip2::clocks::monotonic_clock::subscribe_duration;
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{DescriptorFlags, OpenFlags, PathFlags};
use wasip2::io::poll::poll;
use wasip2::io::streams::OutputStream;
use wasip2::sockets::instance_network::instance_network;
use wasip2::sockets::network::{IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
use wasip2::sockets::{ip_name_lookup, tcp_create_socket, udp_create_socket};

/// An error is WASI's refusal.
pub fn obey(verb: &str, argument: &str) -> Result<String, String> {
    let number = || argument.parse::<u64>().unwrap();
    let folder = || get_directories().pop().map(|(folder, _)| folder).ok_or("no folder");
    let open = |open, access| folder()?.open_at(PathFlags::SYMLINK_FOLLOW, argument, open, access).map_err(show);
    match verb {
        "variables" => return Ok(show((environment::get_environment(), environment::get_arguments()))),
        "folders" => return Ok(show(get_directories().into_iter().map(|(_, name)| name).collect::<Vec<_>>())),
        "stdin" => return stdin::get_stdin().blocking_read(1).map(show).map_err(show),
        "read" => {
            let (bytes, _) = open(OpenFlags::empty(), DescriptorFlags::READ)?.read(100, 0).map_err(show)?;
            return String::from_utf8(bytes).map_err(show);
        }
        "write" => drop(open(OpenFlags::empty(), DescriptorFlags::WRITE)?.write(b"changed", 0).map_err(show)?),
        "create" => drop(open(OpenFlags::CREATE, DescriptorFlags::READ)?),
        "truncate" => drop(open(OpenFlags::TRUNCATE, DescriptorFlags::READ)?),
        "remove" => folder()?.unlink_file_at(argument).map_err(show)?,
        "mkdir" => folder()?.create_directory_at(argument).map_err(show)?,
        "connect" => {
            let socket = tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).map_err(show)?;
            let address = IpSocketAddress::Ipv4(Ipv4SocketAddress { port: number() as u16, address: (127, 0, 0, 1) });
            socket.start_connect(&instance_network(), address).map_err(show)?;
            socket.subscribe().block();
            socket.finish_connect().map_err(show)?;
        }
        "udp" => drop(udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4).map_err(show)?),
        "resolve" => drop(ip_name_lookup::resolve_addresses(&instance_network(), "127.0.0.1").map_err(show)?),
        "sleep" => subscribe_duration(number() * 1_000_000).block(),
        "poll" => return Ok(show(poll(&[&subscribe_duration(u64::MAX), &subscribe_duration(number() * 1_000_000)]))),
        "hold" => (0..number()).for_each(|_| std::mem::forget(stdout::get_stdout())),
        "random" => return Ok(wasip2::random::random::get_random_bytes(number()).len().to_string()),
        "print" => write(&stdout::get_stdout(), argument)?,
        "complain" => write(&stderr::get_stderr(), argument)?,
        "exit" => exit::exit(Err(())),
        _ => panic!("unknown verb {verb}"),
    }
    Ok("done".into())
}

/// In small pieces, as an unbuffered guest would.
fn write(stream: &OutputStream, text: &str) -> Result<(), String> {
    text.as_bytes().chunks(7).try_for_each(|piece| stream.blocking_write_and_flush(piece)).map_err(show)
}

fn show(value: impl Debug) -> String {
    format!("{value:?}")
}
