//! Asks for the ids of a cluster and its topics, which the `rdkafka` crate cannot.

use std::ffi::{CStr, CString, c_char};
use std::ptr::NonNull;
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;

use crate::PlainConsumer;
use crate::context::hash_id;

pub struct Described {
    pub name: String,
    pub error: Option<Code>,
    /// See [`hash_id`].
    pub id: u64,
    /// Each one's number, and whether it has a leader.
    pub partitions: Vec<(i32, bool)>,
}

/// Waits for the answer. There is at least one name, and none is there twice.
pub fn describe(client: &PlainConsumer, names: &[String], time: Duration) -> Result<Vec<Described>, Code> {
    let names = names.iter().map(|name| CString::new(&**name)).collect::<Result<Vec<_>, _>>();
    let names = names.map_err(|_| Code::InvalidTopic)?;
    let mut pointers: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).collect();
    let (client, millis, mut why) = (client.client().native_ptr(), time.as_millis() as i32, [0; 256]);
    // SAFETY: the client is alive, the names end with NUL, and both arrays have the lengths that are given. The
    // request copies what it needs, and is answered by its time at the latest. Each handle is destroyed once.
    unsafe {
        let topics = c::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let options = c::rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        c::rd_kafka_AdminOptions_set_request_timeout(options, millis, why.as_mut_ptr(), why.len());
        let queue = c::rd_kafka_queue_new(client);
        c::rd_kafka_DescribeTopics(client, topics, options, queue);
        let event = c::rd_kafka_queue_poll(queue, 2 * millis);
        let answer = if event.is_null() { Err(Code::OperationTimedOut) } else { read(event) };
        c::rd_kafka_event_destroy(event);
        c::rd_kafka_queue_destroy(queue);
        c::rd_kafka_AdminOptions_destroy(options);
        c::rd_kafka_TopicCollection_destroy(topics);
        answer
    }
}

/// # Safety
/// `event` is the live answer to a request to describe topics.
unsafe fn read(event: *mut c::rd_kafka_event_t) -> Result<Vec<Described>, Code> {
    // SAFETY: the event owns all that is reached from it. Each array has the length that comes with it, and each
    // string that is not null ends with NUL.
    unsafe {
        let text =
            |text: *const c_char| if text.is_null() { "".into() } else { CStr::from_ptr(text).to_string_lossy() };
        match c::rd_kafka_event_error(event).into() {
            Code::NoError => {}
            code => return Err(code),
        }
        let mut count = 0;
        let topics =
            c::rd_kafka_DescribeTopics_result_topics(c::rd_kafka_event_DescribeTopics_result(event), &mut count);
        let described = (0..count).map(|index| *topics.add(index)).filter(|topic| !topic.is_null()).map(|topic| {
            let (error, mut count) = (c::rd_kafka_TopicDescription_error(topic), 0);
            let partitions = c::rd_kafka_TopicDescription_partitions(topic, &mut count);
            let partitions = (0..count).map(|index| *partitions.add(index)).map(|partition| {
                let has_leader = !c::rd_kafka_TopicPartitionInfo_leader(partition).is_null();
                (c::rd_kafka_TopicPartitionInfo_partition(partition), has_leader)
            });
            Described {
                name: text(c::rd_kafka_TopicDescription_name(topic)).into_owned(),
                error: (!error.is_null()).then(|| c::rd_kafka_error_code(error).into()),
                id: hash_id(&text(c::rd_kafka_Uuid_base64str(c::rd_kafka_TopicDescription_topic_id(topic)))),
                partitions: partitions.collect(),
            }
        });
        Ok(described.collect())
    }
}

/// A hash of the id that the last answer gave its cluster, once there has been one. The crate's own way leaks it.
pub fn cluster_id(client: &PlainConsumer, time: Duration) -> Option<u64> {
    let client = client.client().native_ptr();
    // SAFETY: the client is alive. The id ends with NUL, and is ours to free.
    unsafe {
        let id = NonNull::new(c::rd_kafka_clusterid(client, time.as_millis() as i32))?.as_ptr();
        let hash = hash_id(&CStr::from_ptr(id).to_string_lossy());
        c::rd_kafka_mem_free(client, id.cast());
        Some(hash)
    }
}
