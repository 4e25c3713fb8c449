use futures::FutureExt;
use keyway_api::KKHost;
use serde_json::{Value, json};

use super::*;

fn cache() -> (Cache<KKHost>, Arc<Queue>) {
    let config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
    let queue = Arc::new(Queue::new().0);
    (Cache::new(&config.try_into().unwrap(), &queue), queue)
}

fn host(version: &str, spec: Value) -> DeserializeGuard<KKHost> {
    let metadata = json!({
        "name": "a",
        "namespace": "n",
        "resourceVersion": version,
        "annotations": {LAST_APPLIED: "a password"},
        "managedFields": [{"manager": "kubectl"}],
    });
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn claimed() -> Value {
    json!({"address": "x", "claim": {"machine": "m", "token": "t"}})
}

#[tokio::test]
async fn a_late_watch_event_does_not_undo_a_claim() {
    let ((cache, _), key) = (cache(), Key::new("n", "a"));
    cache.observe(host("8", json!({"address": "x"})), is_newer);
    cache.learn(host("10", claimed()).0.unwrap());
    cache.observe(host("9", json!({"address": "x"})), is_newer);
    assert!(cache.peek_group(&Group::Free.beside(&key)).is_empty());
    assert_eq!(cache.peek_group(&Group::HeldBy("m").beside(&key)).len(), 1);
}

#[tokio::test]
async fn a_late_answer_does_not_bring_a_deleted_object_back() {
    let ((cache, _), key) = (cache(), Key::new("n", "a"));
    cache.observe(host("8", claimed()), is_newer);
    cache.forget(&key);
    cache.learn(host("9", claimed()).0.unwrap());
    assert!(cache.peek(&key).is_none());
    assert!(lock(&cache.contents).groups.is_empty());
}

#[tokio::test]
async fn an_object_that_cannot_be_decoded_exists_but_is_not_used() {
    let ((cache, queue), key) = (cache(), Key::new("n", "a"));
    cache.observe(host("8", json!({"address": "x"})), is_newer);
    cache.observe(host("9", json!({"address": 7})), is_newer);
    assert!(cache.peek_group(&Group::Free.beside(&key)).is_empty());
    assert!(cache.exists(&queue.reader(Task::Host(key.clone())), &key));
}

#[tokio::test]
async fn managed_fields_and_the_last_applied_manifest_are_not_kept() {
    let (cache, _) = cache();
    cache.observe(host("8", claimed()), is_newer);
    let kept = json!(cache.peek(&Key::new("n", "a"))).to_string();
    assert!(
        kept.contains("token") && !kept.contains("kubectl"),
        "{kept}"
    );
}

#[tokio::test]
async fn who_asks_whether_a_group_has_members_is_woken_only_by_the_first_and_the_last() {
    let (queue, mut requests) = Queue::new();
    let queue = Arc::new(queue);
    let cache = Cache::new(&cache().0.client, &queue);
    let key = |name: &str| Key::new("n", name);
    let mut wakes = |change: &dyn Fn()| {
        let task = Task::Cluster(key("c"));
        cache.has_members(&queue.reader(task.clone()), &Group::All.beside(&key("")));
        change();
        let woken = std::iter::from_fn(|| requests.next().now_or_never().flatten());
        woken.filter(|request| request.message == task).count()
    };
    let add = |name: &str| {
        let mut host = host("8", claimed());
        host.meta_mut().name = Some(name.into());
        cache.observe(host, is_newer);
    };
    assert_eq!(wakes(&|| add("a")), 1);
    assert_eq!(wakes(&|| add("b")), 0);
    assert_eq!(wakes(&|| cache.forget(&key("a"))), 0);
    assert_eq!(wakes(&|| cache.forget(&key("b"))), 1);
}
