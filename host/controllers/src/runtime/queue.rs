//! The work queue, and the record of which task waits on what.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::line::Lines;
use super::pace::Pace;
use super::{Key, is_race, lock};

/// Reconciles at once. They wait on the API server, never on a machine.
const CONCURRENCY: usize = 16;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const PROGRESS_RETRY: Duration = Duration::from_secs(3);
/// A task waits this long for each object that it went through, so the more a run costs, the more
/// changes share it: a second's worth, for 2,000 hosts.
const WAIT_PER_OBJECT: Duration = Duration::from_micros(500);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// One reconcile. It also runs once its object has gone, to drop what is held for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Task {
    Cluster(Key),
    Machine(Key),
    Host(Key),
    Template(Key),
    Secret(Key),
    ConfigMap(Key),
}

/// Something that a task can wait on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    /// One object of a kind.
    Object(&'static str, Key),
    /// The members of one group of a kind.
    Group(&'static str, Key),
    /// A new member of such a group.
    Arrival(&'static str, Key),
    /// Whether such a group has any member.
    Occupancy(&'static str, Key),
}

/// When a task runs again, if nothing wakes it before.
pub(crate) type Next = Option<Instant>;

/// A wait that doubles with each failure, up to ten minutes.
pub(crate) fn back_off(first: Duration, failures: u32) -> Duration {
    first
        .saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)))
        .min(LONGEST_WAIT)
}

/// What a task's last run looked at.
#[derive(Default)]
struct Seen {
    topics: HashSet<Topic>,
    /// The size of the largest group that it went through.
    objects: u32,
}

#[derive(Default)]
struct Waiting {
    by_topic: HashMap<Topic, HashSet<Task>>,
    by_task: HashMap<Task, Seen>,
}

pub(crate) struct Queue {
    requests: UnboundedSender<ScheduleRequest<Task>>,
    waiting: Mutex<Waiting>,
    lines: Mutex<Lines>,
    pub pace: Pace,
}

/// The receiving end of a [`Queue`].
pub(crate) type Requests = UnboundedReceiver<ScheduleRequest<Task>>;

impl Queue {
    pub fn new() -> (Self, Requests) {
        let (requests, receiver) = unbounded();
        (
            Self {
                requests,
                waiting: Mutex::default(),
                lines: Mutex::default(),
                pace: Pace::default(),
            },
            receiver,
        )
    }

    pub fn wake(&self, task: Task) {
        self.wake_at(task, Instant::now());
    }

    pub(super) fn wake_at(&self, task: Task, run_at: Instant) {
        // The receiver goes only at shutdown.
        let _ = self.requests.unbounded_send(ScheduleRequest {
            message: task,
            run_at,
        });
    }

    /// Wakes the tasks whose last run looked at `topic`.
    pub fn publish(&self, topic: &Topic) {
        let mut waiting = lock(&self.waiting);
        for task in waiting.by_topic.remove(topic).into_iter().flatten() {
            let objects = waiting.by_task.get(&task).map_or(0, |seen| seen.objects);
            self.wake_at(task, Instant::now() + WAIT_PER_OBJECT * objects);
        }
    }

    /// Starts a run of `task`, which forgets what the last one looked at.
    pub fn reader(&self, task: Task) -> Reader<'_> {
        let reader = Reader {
            queue: self,
            task,
            line: OnceLock::new(),
        };
        reader.follow_nothing();
        reader
    }

    /// Runs tasks for ever, never two of the same at once. Dropping it stops them.
    pub async fn work<F>(&self, requests: Requests, reconcile: impl Fn(Task) -> F)
    where
        F: Future<Output = kube::Result<Next>> + Send + 'static,
    {
        let mut due = pin!(scheduler(requests));
        let mut workers = JoinSet::new();
        let mut running = HashMap::new();
        let mut failures = HashMap::<Task, u32>::new();
        loop {
            let mut idle = due
                .as_mut()
                .hold_unless(|task| !running.values().any(|busy| busy == task));
            tokio::select! {
                Some(task) = idle.next(), if workers.len() < CONCURRENCY => {
                    let span = tracing::info_span!("reconcile", ?task);
                    running.insert(workers.spawn(reconcile(task.clone()).instrument(span)).id(), task);
                }
                Some(ended) = workers.join_next_with_id() => {
                    let id = ended.as_ref().map_or_else(|error| error.id(), |(id, _)| *id);
                    let Some(task) = running.remove(&id) else { continue };
                    match ended {
                        Ok((_, Ok(next))) => {
                            failures.remove(&task);
                            next.into_iter().for_each(|at| self.wake_at(task.clone(), at));
                            continue;
                        }
                        Ok((_, Err(error))) if is_race(&error) => tracing::debug!(?task, "the object changed meanwhile"),
                        Ok((_, Err(error))) => tracing::warn!(?task, %error, "reconcile failed and will run again"),
                        Err(error) => tracing::error!(?task, %error, "reconcile broke off and will run again"),
                    }
                    let count = failures.entry(task.clone()).or_default();
                    *count += 1;
                    self.wake_at(task, Instant::now() + back_off(FIRST_RETRY, *count));
                }
                else => return,
            }
        }
    }
}

/// One run of a task, as it reads.
pub(crate) struct Reader<'a> {
    queue: &'a Queue,
    task: Task,
    line: OnceLock<Key>,
}

/// However a run ends, a task that has not stood in its line again holds up nobody behind it.
impl Drop for Reader<'_> {
    fn drop(&mut self) {
        self.leave_other_lines();
    }
}

impl Reader<'_> {
    /// Has the task run once more.
    pub fn again(&self) {
        self.queue.wake(self.task.clone());
    }

    /// Likewise, no later than `time`.
    pub fn again_at(&self, time: Instant) {
        self.queue.wake_at(self.task.clone(), time);
    }

    /// Whether mere progress may be written now. If not, the task runs again, with later news.
    pub fn may_show_progress(&self) -> bool {
        let is_calm = self.queue.pace.is_calm(Instant::now());
        if !is_calm {
            self.again_at(Instant::now() + PROGRESS_RETRY);
        }
        is_calm
    }

    /// Forgets what this run has looked at so far.
    pub fn follow_nothing(&self) {
        let mut waiting = lock(&self.queue.waiting);
        for topic in waiting
            .by_task
            .remove(&self.task)
            .unwrap_or_default()
            .topics
        {
            if let Some(tasks) = waiting.by_topic.get_mut(&topic) {
                tasks.remove(&self.task);
                if tasks.is_empty() {
                    waiting.by_topic.remove(&topic);
                }
            }
        }
    }

    /// Stands in a line until the next run, and says whether the task is the first there. If not,
    /// it is woken once it is. A run has one line: the first that it names.
    pub fn stand_in(&self, line: Key) -> bool {
        let line = self.line.get_or_init(|| line);
        self.leave_other_lines();
        lock(&self.queue.lines).join(line, &self.task)
    }

    fn leave_other_lines(&self) {
        if let Some(next) = lock(&self.queue.lines).leave(&self.task, self.line.get()) {
            self.queue.wake(next);
        }
    }

    /// Notes that this run goes through so many objects.
    pub(super) fn count_objects(&self, count: usize) {
        if let Some(seen) = lock(&self.queue.waiting).by_task.get_mut(&self.task) {
            let count = count.try_into().unwrap_or(u32::MAX);
            seen.objects = seen.objects.max(count);
        }
    }

    /// Call this before looking, so that no change can fall between the two.
    pub fn follow(&self, topic: Topic) {
        let mut waiting = lock(&self.queue.waiting);
        waiting
            .by_topic
            .entry(topic.clone())
            .or_default()
            .insert(self.task.clone());
        waiting
            .by_task
            .entry(self.task.clone())
            .or_default()
            .topics
            .insert(topic);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn topic(name: &str) -> Topic {
        Topic::Object("Secret", Key::new("a", name))
    }

    #[test]
    fn a_task_is_woken_only_by_what_its_last_run_looked_at() {
        let (queue, mut requests) = Queue::new();
        let task = Task::Machine(Key::new("a", "m"));
        queue.reader(task.clone()).follow(topic("old"));
        queue.reader(task.clone()).follow(topic("new"));
        queue.publish(&topic("old"));
        assert!(requests.next().now_or_never().is_none());
        queue.publish(&topic("new"));
        assert_eq!(
            requests.next().now_or_never().flatten().unwrap().message,
            task
        );
    }

    #[test]
    fn a_task_that_looks_at_nothing_leaves_nothing_behind() {
        let (queue, _requests) = Queue::new();
        let task = Task::Host(Key::new("a", "h"));
        queue.reader(task.clone()).follow(topic("login"));
        queue.reader(task);
        let waiting = lock(&queue.waiting);
        assert!(waiting.by_topic.is_empty() && waiting.by_task.is_empty());
    }

    #[test]
    fn a_task_that_went_through_thousands_lets_changes_gather() {
        let (queue, mut requests) = Queue::new();
        let reader = queue.reader(Task::Template(Key::new("a", "t")));
        reader.follow(topic("sizes"));
        reader.count_objects(2000);
        let start = Instant::now();
        queue.publish(&topic("sizes"));
        let request = requests.next().now_or_never().flatten().unwrap();
        assert!(request.run_at >= start + Duration::from_secs(1));
    }

    #[test]
    fn only_the_next_in_a_line_is_woken_when_the_first_stops_waiting() {
        let (queue, mut requests) = Queue::new();
        let tasks = ["1", "2", "3"].map(|name| Task::Machine(Key::new("a", name)));
        let stand = |task: &Task| queue.reader(task.clone()).stand_in(Key::new("a", "turn"));
        for _ in 0..2 {
            assert_eq!(tasks.each_ref().map(stand), [true, false, false]);
        }
        queue.reader(tasks[0].clone());
        let woken = std::iter::from_fn(|| requests.next().now_or_never().flatten());
        assert_eq!(Vec::from_iter(woken.map(|it| it.message)), tasks[1..2]);
    }

    #[test]
    fn waits_double_and_stop_at_ten_minutes() {
        let waits = [1, 2, 3, u32::MAX].map(|n| back_off(Duration::from_secs(5), n).as_secs());
        assert_eq!(waits, [5, 10, 20, 600]);
    }
}
