//! Stored jobs cost a node no memory. The allocator counts by thread, so the runtime has one.

use scheduler_runtime::{JobFilter, Scheduler};

use crate::support::*;

/// Ten bytes for each job would exceed it. It covers the buffers of a connection more or less.
const SLACK: u64 = 480_000;

on_both_stores!(directly: the_heap_is_level_whatever_the_number_of_future_jobs);

fn directly(backend: Backend, test: fn(Backend)) {
    test(backend);
}

fn live_bytes(backend: Backend, future_jobs: usize) -> i64 {
    let database = Database::new(backend);
    let runtime = runtime(true);
    let world = runtime.block_on(World::on(&database));
    let add = async |node: &Scheduler| {
        let jobs = (0..future_jobs).map(|number| once(&number.to_string(), 30 * 86_400));
        node.add_all(jobs).await.unwrap();
    };
    // SQLite's own thread frees what it is sent, which would count as kept. So there the jobs are
    // added beforehand.
    if backend == Backend::Sqlite {
        runtime.block_on(async {
            let node = world.start().await;
            add(&node).await;
            node.shutdown().await;
        });
    }
    let measured = allocation_counter::measure(|| {
        runtime.block_on(patiently(async {
            let node = world.start().await;
            if backend != Backend::Sqlite {
                add(&node).await;
            }
            node.add(every("busy", 1)).await.unwrap();
            world.pass(5).await;
            assert_eq!(world.starts("busy").len(), 5);
            assert_eq!(node.count_jobs(JobFilter::new()).await.unwrap(), future_jobs + 1);
        }));
    });
    let _entered = runtime.enter();
    drop(world);
    measured.bytes_current
}

fn the_heap_is_level_whatever_the_number_of_future_jobs(backend: Backend) {
    let (few, many) = (live_bytes(backend, 1_000), live_bytes(backend, 20_000));
    assert!(few.abs_diff(many) < SLACK, "{few} bytes among few, and {many} among many");
}
