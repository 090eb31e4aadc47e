// What the page reads from /v1/status, /activity and /ending. Times that are numbers are microseconds since 1970.

type Load = Record<"busy" | "backpressured" | "throttled" | "idle", number>;

interface Step {
  name: string;
  kind: string;
  parallelism: number;
  errors: number;
  late: number;
  rows_per_second: number;
  load: Load;
  work: Record<string, number>;
  state_bytes: number;
  lag_messages: number | null;
  slot_lag_bytes: number | null;
}

interface Edge {
  from: string;
  output: string;
  to: string;
  rows_per_second: number;
  bytes_per_second: number;
}

interface Swap {
  time: string;
  step: string;
  module: string;
  sha256: string;
  outcome: string;
  pause_seconds: number | null;
  reason?: string;
}

interface Task {
  name: string;
  worker: string | null;
  revision: number;
  checkpoint: number;
  checkpoint_age_seconds: number | null;
  finished: boolean;
}

interface Status {
  job: string;
  state: string;
  health: {
    state: "healthy" | "degraded" | "stalled";
    reasons: { cause: string; step: string | null; text: string }[];
  };
  verdict: { cause: string; step: string | null; text: string };
  checkpoint: number | null;
  steps: Step[];
  edges: Edge[];
  swaps: Swap[];
  cluster: { run: string; worker: string; tasks: Task[] } | null;
}

interface Point {
  time: number;
  read_per_second: number;
  written_per_second: number;
  median_seconds: number | null;
  p99_seconds: number | null;
}

interface Subtask {
  index: number;
  load: Load;
  work: number;
  rows_per_second: number;
  state_bytes: number;
  buffer_share: number;
  watermark: string | null;
  hot_keys: [string, number][];
}

interface Activity {
  pid: number;
  points: Point[];
  has_written: boolean;
  trials: { time: number; step: string; module: string; kind: string; ok: boolean; text: string }[];
  checkpoints: { number: number; time: number; bytes: number; seconds: number; alignment_seconds: number }[];
  failed_checkpoints: { time: number; reason: string }[];
  checkpoints_failed: number;
  restarts: number;
  errors: {
    time: number;
    step: string;
    kind: string;
    location: string | null;
    error: string | null;
    record: string | null;
  }[];
  logs: { time: number; step: string; subtask: number; level: string; text: string }[];
  subtasks: Subtask[];
}

interface Ending {
  outcome: "finished" | "stopped" | "failed";
  error?: string;
}

/** What the page keeps of the last answer. */
interface Heard {
  millis: number;
  pid: number;
  isWorker: boolean;
}
