//! The tests of state once more, on a disk to which all of it goes after every call.

use super::timers::chains;
use super::*;
use crate::harness::{Sim, with_disk_budget};

macro_rules! again {
    ($($module:ident: $($test:ident)*;)*) => {$($(
        #[test]
        fn $test() {
            with_disk_budget(0, $module::$test);
        }
    )*)*};
}

again! {
    aggregates:
        the_next_value_takes_over_from_a_retracted_one_after_a_rescale
        an_update_moves_its_row_from_the_window_that_counted_it;
    migration:
        a_value_is_migrated_once_whether_a_row_or_the_sweep_reaches_it_through_crashes_and_rescales
        output_flows_while_a_slow_module_migrates
        each_old_version_is_migrated_in_its_own_way_and_a_readable_one_is_left
        a_timer_finds_its_keys_state_migrated_and_its_tag_as_it_was
        a_read_of_a_large_map_waits_only_for_the_entries_that_it_reads
        a_scan_sees_only_migrated_entries_and_is_not_repeated_for_each
        a_migrated_broadcast_entry_still_goes_when_its_table_is_reloaded
        accumulators_are_migrated_before_they_are_added_to_merged_or_finished
        accumulators_are_swept_while_no_rows_come
        a_migrated_value_expires_when_it_would_have_and_an_expired_one_is_not_migrated
        a_failed_migration_fails_the_job_and_names_its_key_unless_that_is_sensitive
        a_migration_that_passes_a_limit_is_made_in_smaller_calls
        a_dry_run_reports_what_a_migration_would_do_and_changes_nothing
        a_dry_run_tells_readable_from_unreadable_and_gives_up_on_a_hopeless_module
        a_dry_run_shows_a_module_only_its_own_part_of_a_session;
    normalize:
        upserts_get_their_before_images_across_a_rescale
        a_given_before_image_is_replaced_by_the_stored_row_whatever_the_batch_size;
    shadow:
        the_copies_go_on_from_the_jobs_state
        the_fork_is_migrated_and_a_failure_to_is_reported
        windows_that_were_open_at_the_fork_are_compared;
    swaps:
        a_swap_is_whole_or_absent_after_a_crash_or_fault_at_any_stage;
    timers:
        timers_are_unique_by_key_tag_and_time_and_fire_in_time_order
        a_timer_fires_when_the_watermark_reaches_it_and_before_that_watermark_goes_on
        a_due_timer_that_a_timer_sets_fires_in_the_same_pass_and_a_deleted_one_never
        a_burst_of_timers_yields_to_barriers
        timers_of_one_key_share_calls_only_where_the_module_allows
        grouped_timers_that_set_and_delete_each_other_fire_as_they_would_alone
        a_handler_that_would_fail_on_a_deleted_timer_costs_no_row_and_few_calls
        a_wall_clock_timer_fires_on_time_without_rows_or_barriers
        a_wall_clock_timer_that_came_due_while_the_job_was_down_fires_at_the_start
        a_repeating_wall_clock_timer_fires_once_more_at_the_end_and_lets_the_job_finish
        a_failing_timer_goes_to_errors_with_its_key_and_the_others_fire;
    chains:
        barriers_pass_an_endless_chain_with_rows_queued_ahead_of_them_in_several_tasks
        a_wall_clock_timer_that_never_catches_up_starves_no_row
        a_drain_takes_checkpoints_can_be_stopped_and_goes_on_at_the_next_start;
    ttl:
        a_row_sees_an_entry_only_before_its_expiry_at_any_size_of_call_and_rows_keep_their_order
        rows_that_fail_in_rounds_cost_only_themselves_through_crashes_and_unaligned_barriers
        a_late_row_sees_state_at_the_watermark_and_a_timer_at_its_own_time
        state_is_hidden_once_expired_and_renewed_only_by_a_write_to_that_entry
        state_on_event_time_outlives_any_wait_on_the_wall_clock
        the_space_of_expired_state_comes_back_though_no_key_is_read_again;
    windows:
        a_window_fires_when_the_watermark_reaches_its_last_moment
        a_window_fires_again_for_each_row_within_the_allowed_lateness
        a_session_waits_for_a_row_exactly_one_gap_later
        a_restore_reopens_no_window
        a_failing_aggregate_goes_to_errors_with_its_key;
}

#[test]
fn a_map_key_too_long_for_the_disk_costs_its_row_and_is_never_found() {
    // With a key of 9 bytes, 8,123 numbers fit and 8,124 do not.
    let logic = Logic::new(|cx, row| {
        cx.emit(0, &[cx.get(0, &vec![0; 8_124]).map_or(0, |_| 1), cx.get(0, &vec![0; 8_123]).map_or(0, |_| 1)]);
        cx.put(0, &vec![0; 8_122 + row.value as usize], (row.id != 4).then_some(&[1]));
    });
    let logic = logic.output("", Keeps::Row, &["long", "fitting"]).state(StateKind::Map, None);
    let rows = [at(1), Row { value: 2, ..at(2) }, at(3), Row { value: 3, ..at(4) }, Row { key: 1, value: 2, ..at(5) }];
    let mut sim = Sim::new(0);
    sim.disk_budget_bytes = Some(0);
    sim.start(&keyed_job("", Split::file(rows), "", logic).sink("errors", "input = 'op.errors'"));
    sim.finish();
    assert_eq!(pairs(&sim.committed("out"), "id", "fitting"), [(1, 0), (3, 1), (4, 1)]);
    assert_eq!(column(&sim.committed("out"), "long"), [0; 3]);
    let errors = sim.committed("errors");
    assert_eq!(Vec::from_iter(errors.iter().map(|row| row.text("kind"))), ["key"; 2]);
    assert!(errors[0].text("error").contains("the key with a map key takes 65001 bytes"));
}
