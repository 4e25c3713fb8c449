//! JSON over HTTP, for the API server and etcd.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::{Client, Method, header};
use serde_json::Value;

pub struct Service {
    client: Client,
    url: String,
    token: Option<String>,
}

impl Service {
    /// It takes any certificate: a node that joins has no CA yet, and all else is its own.
    pub fn at(url: &str, token: Option<&str>) -> Result<Self> {
        let client = Client::builder()
            .no_proxy()
            .tls_danger_accept_invalid_certs(true)
            .timeout(Duration::from_secs(8));
        Ok(Self {
            client: client.build()?,
            url: url.into(),
            token: token.map(Into::into),
        })
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, None).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value> {
        let body = ("application/json", body);
        self.send(Method::POST, path, Some(body)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Result<Value> {
        let body = ("application/strategic-merge-patch+json", body);
        self.send(Method::PATCH, path, Some(body)).await
    }

    pub async fn apply(&self, path: &str, mut body: Value) -> Result<Value> {
        body["metadata"]["name"] = path.rsplit('/').next().into();
        let body = ("application/apply-patch+yaml", body);
        let path = format!("{path}?fieldManager=k3s");
        self.send(Method::PATCH, &path, Some(body)).await
    }

    async fn send(&self, method: Method, path: &str, body: Option<(&str, Value)>) -> Result<Value> {
        let mut request = self.client.request(method, format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if let Some((kind, body)) = body {
            request = (request.header(header::CONTENT_TYPE, kind)).body(body.to_string());
        }
        let response = request.send().await?;
        let status = response.status();
        let answer: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
        ensure!(status.is_success(), "{status}: {}", answer["message"]);
        Ok(answer)
    }
}

/// Tries every second, and logs each new failure.
pub async fn until<T>(what: &str, attempt: impl AsyncFn() -> Result<T>) -> T {
    let mut last = String::new();
    loop {
        match attempt().await.map_err(|error| format!("{error:#}")) {
            Ok(value) => return value,
            Err(error) if error == last => {}
            Err(error) => {
                eprintln!("waiting for {what}: {error}");
                last = error;
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// The items of a list, or none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
