;; An operator written from docs/boundary.md alone, with no bindings generator. It keeps every row, and logs its config.
(module
  (import "wasmill:operator/telemetry@1.0.0" "log" (func $log (param i32 i32 i32)))
  ;; More imports.
  (memory (export "memory") 16)

  ;; Memory below 1024 is constant, but for the count in the result of `process`.
  (global $next (mut i32) (i32.const 1024))
  (func (export "cabi_realloc") (param $old i32) (param $old_size i32) (param $align i32) (param $size i32) (result i32)
    (global.get $next)
    (global.set $next
      (i32.and (i32.add (global.get $next) (i32.add (local.get $size) (i32.const 7))) (i32.const -8))))

  ;; ok, then the manifest: one list of reads at 128, one output at 144, no states, no traits.
  (data (i32.const 64) "\00\00\00\00" "\80\00\00\00\01\00\00\00" "\90\00\00\00\01\00\00\00")
  ;; The output's `keeps`, 16 bytes in, is the text at 192.
  (data (i32.const 160) "\c0\00\00\00\03\00\00\00")
  (data (i32.const 192) "row")
  (func (export "wasmill:operator/setup@1.0.0#describe") (param i32 i32 i32 i32) (result i32)
    (i32.const 64))

  (func (export "wasmill:operator/setup@1.0.0#open") (param $config i32) (param $size i32)
    (param i32 i32 i32 i32 i32 i32) (result i32)
    (call $log (i32.const 1) (local.get $config) (local.get $size))
    ;; More work.
    ;; Zeros read as ok.
    (i32.const 16))

  ;; ok, then the effects: one `rows` at 320, with no parents and no columns.
  (data (i32.const 256) "\00\00\00\00" "\40\01\00\00\01\00\00\00")
  (func (export "wasmill:operator/processor@1.0.0#process") (param $arguments i32) (result i32)
    (i32.store (i32.const 324) (i32.load offset=8 (local.get $arguments)))
    (i32.const 256))

  ;; Frees the arguments, by leaving the lower half of memory to what was allocated before the first batch.
  (func (export "cabi_post_wasmill:operator/processor@1.0.0#process") (param i32)
    (global.set $next (i32.const 524288)))
  ;; More exports.
)
