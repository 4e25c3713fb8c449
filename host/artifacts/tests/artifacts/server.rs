//! An HTTP server that serves what a test puts on it, and records what it is asked.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone)]
pub enum Reply {
    /// Honours `Range`.
    File(Vec<u8>),
    /// Promises the whole file, and hangs up after this many bytes.
    Cut(Vec<u8>, usize),
    /// A status, header lines and a body, with no `Content-Length`.
    Raw(u16, String, Vec<u8>),
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self::Raw(status, String::new(), Vec::new())
    }

    pub fn redirect(location: &str) -> Self {
        Self::Raw(302, format!("location: {location}\r\n"), Vec::new())
    }
}

#[derive(Default)]
struct State {
    replies: HashMap<String, VecDeque<Reply>>,
    requests: Vec<String>,
}

#[derive(Clone)]
pub struct Server {
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self {
            address: listener.local_addr().unwrap().to_string(),
            state: Arc::default(),
        };
        let shared = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(shared.clone().answer(stream));
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.script(path, [Reply::File(content.into())]);
    }

    /// The replies to successive requests. The last one stays.
    pub fn script(&self, path: &str, replies: impl Into<VecDeque<Reply>>) {
        self.state
            .lock()
            .unwrap()
            .replies
            .insert(path.into(), replies.into());
    }

    /// The head of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }

    fn reply(&self, head: &str) -> Reply {
        let mut state = self.state.lock().unwrap();
        state.requests.push(head.to_owned());
        match state
            .replies
            .get_mut(head.split([' ', '?']).nth(1).unwrap_or_default())
        {
            Some(replies) if replies.len() > 1 => replies.pop_front().unwrap(),
            Some(replies) => replies[0].clone(),
            None => Reply::status(404),
        }
    }

    async fn answer(self, stream: TcpStream) -> std::io::Result<()> {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head).await? > 2 {}
        let from = head.lines().find_map(|line| {
            line.strip_prefix("range: bytes=")?
                .trim_end_matches('-')
                .parse::<usize>()
                .ok()
        });
        let length = |bytes: usize| format!("content-length: {bytes}\r\n");
        let (status, headers, body) = match (self.reply(&head), from) {
            (Reply::File(file), None) => (200, length(file.len()), file),
            (Reply::File(file), Some(from)) => {
                let range = format!(
                    "content-range: bytes {from}-{}/{}\r\n",
                    file.len() - 1,
                    file.len()
                );
                (
                    206,
                    range + &length(file.len() - from),
                    file[from..].to_vec(),
                )
            }
            (Reply::Cut(file, at), _) => (200, length(file.len()), file[..at].to_vec()),
            (Reply::Raw(status, headers, body), _) => (status, headers, body),
        };
        stream
            .write_all(
                format!("HTTP/1.1 {status} -\r\nconnection: close\r\n{headers}\r\n").as_bytes(),
            )
            .await?;
        stream.write_all(&body).await
    }
}
