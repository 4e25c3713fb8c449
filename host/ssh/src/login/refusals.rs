//! Remembers refused logins, so that retrying does not lock the account.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use tokio::time::Instant;

use super::Identity;
use crate::{
    Error, SudoProblem,
    slots::{Slots, locked},
};

/// pam_faillock's default is to lock an account at the third failure within 15 minutes.
const PASSWORD_PAUSE: Duration = Duration::from_secs(16 * 60);
const FIRST_PASSWORD_PAUSE: Duration = Duration::from_secs(30);
/// Refusals that lock nothing are common while a new machine is still being set up.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
const FORGET_AFTER: Duration = Duration::from_secs(60 * 60);

struct Refusal {
    error: Error,
    count: u32,
    until: Instant,
}

#[derive(Default)]
pub(super) struct Refusals {
    known: Mutex<HashMap<Identity, Refusal>>,
    turns: Slots<Identity, ()>,
}

impl Refusals {
    /// Runs `login`, unless the same one was refused lately: then that error is returned again.
    pub async fn guard<T>(
        &self,
        identity: Identity,
        login: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        // Attempts at the same moment would each count against the account.
        let turn = self.turns.get(identity);
        let _turn = turn.lock().await;
        if let Some(refusal) = locked(&self.known).get(&identity)
            && Instant::now() < refusal.until
        {
            return Err(refusal.error.clone());
        }
        let result = login.await;
        let (mut known, now) = (locked(&self.known), Instant::now());
        known.retain(|_, refusal| now < refusal.until + FORGET_AFTER);
        let count = known.get(&identity).map_or(0, |refusal| refusal.count);
        match &result {
            Ok(_) => drop(known.remove(&identity)),
            Err(error) => {
                if let Some(pause) = pause(error, count) {
                    let (error, count) = (error.clone(), count.saturating_add(1));
                    known.insert(
                        identity,
                        Refusal {
                            error,
                            count,
                            until: now + pause,
                        },
                    );
                }
            }
        }
        result
    }
}

/// How long to wait after `error`, which follows `earlier` refusals.
fn pause(error: &Error, earlier: u32) -> Option<Duration> {
    Some(match error {
        Error::LoginRefused {
            password_sent: true,
            ..
        } if earlier == 0 => FIRST_PASSWORD_PAUSE,
        // Hanging up on sudo's second question can count as a second failure.
        Error::LoginRefused {
            password_sent: true,
            ..
        }
        | Error::SudoRefused(SudoProblem::WrongPassword) => PASSWORD_PAUSE,
        Error::LoginRefused { .. } | Error::SudoRefused(_) => FIRST_PAUSE
            .saturating_mul(2u32.saturating_pow(earlier))
            .min(LONGEST_PAUSE),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(password_sent: bool) -> Error {
        Error::LoginRefused {
            user: "ops".into(),
            detail: String::new(),
            password_sent,
        }
    }

    #[test]
    fn three_wrong_passwords_never_fall_within_fifteen_minutes() {
        for earlier in 0..100 {
            let pauses = [earlier, earlier + 1].map(|count| pause(&refused(true), count).unwrap());
            assert!(pauses[0] + pauses[1] > Duration::from_secs(15 * 60));
        }
    }

    #[test]
    fn a_refused_key_is_retried_soon_and_then_less_often() {
        let pauses =
            [0, 1, 2, u32::MAX].map(|count| pause(&refused(false), count).unwrap().as_secs());
        assert_eq!(pauses, [2, 4, 8, 300]);
    }

    #[tokio::test]
    async fn only_the_same_login_is_held_back_and_only_after_a_refusal() {
        let refusals = Refusals::default();
        let attempt =
            |identity, result: Result<(), Error>| refusals.guard([identity; 32], async { result });
        let lost = Error::ConnectionLost(String::new());
        assert_eq!(attempt(1, Err(lost.clone())).await, Err(lost));
        assert_eq!(attempt(1, Err(refused(true))).await, Err(refused(true)));
        assert_eq!(attempt(1, Ok(())).await, Err(refused(true)));
        assert_eq!(attempt(2, Ok(())).await, Ok(()));
    }
}
