//! What needs no server. The tests of the `wasmill` crate use a real one.

use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use bytes::Bytes;
use object_store::memory::InMemory;
use wasmill_api::{ObjectUrl, Storage};

use super::storage::ObjectStorage;
use super::*;

fn bucket() -> Bucket {
    Bucket::new(
        super::bucket::Clients { objects: Arc::new(InMemory::new()), pages: None },
        ObjectUrl::parse("s3://bucket/a b").unwrap(),
        None,
        Default::default(),
    )
}

#[test]
fn storage_creates_once_and_gives_what_there_is_of_a_range() {
    for max_put_bytes in [1, 100] {
        let mut storage = ObjectStorage::new(bucket());
        storage.max_put_bytes = max_put_bytes;
        assert_eq!(storage.create("data/1", vec!["abc".into(), "def".into()]), Ok(true));
        assert_eq!(storage.create("data/1", vec!["abcdef".into()]), Ok(false));
        for (range, expected) in [(1..3, "bc"), (4..99, "ef"), (2..2, ""), (6..9, ""), (70..90, "")] {
            assert_eq!(storage.read("data/1", Some(range)), Ok(Some(Bytes::from(expected))));
        }
        assert_eq!(storage.list(""), Ok(vec!["data/1".to_owned()]));
        assert_eq!(storage.locate("data/1"), "s3://bucket/a b/data/1");
        storage.delete("data/1").unwrap();
        assert_eq!(storage.read("data/1", Some(2..2)), Ok(None));
    }
}

#[test]
fn a_reader_gives_the_right_bytes_after_any_seek_and_none_of_a_later_version() {
    let (bucket, mut random) = (bucket(), fastrand::Rng::with_seed(1));
    let put = |content: Vec<u8>| {
        let written = wait(async {
            bucket.put("key", content.into()).await?;
            bucket.head("key").await
        });
        Object::new(bucket.clone(), written.unwrap().unwrap())
    };
    let mut content = vec![0; 3 << 20];
    random.fill(&mut content);
    let object = put(content.clone());
    let mut reader = ObjectReader::new(Object { wanted_end: 2 << 20, ..object.clone() }, 0);
    for _ in 0..40 {
        let (start, length, mut read) = (random.usize(..content.len()), random.usize(..2 << 20), Vec::new());
        reader.seek(SeekFrom::Start(start as u64)).unwrap();
        (&mut reader).take(length as u64).read_to_end(&mut read).unwrap();
        assert!(read == content[start..content.len().min(start + length)], "{length} bytes at {start}");
    }
    for other in [vec![1; 3 << 20], vec![1]] {
        put(other);
        let error = ObjectReader::new(object.clone(), 9).read(&mut [0]).unwrap_err();
        assert!(error.to_string().contains("replaced or deleted"), "{error}");
    }
}
