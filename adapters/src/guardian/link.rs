//! The socket between the engine and a guardian: lines of JSON, with pipes attached.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shadow_core::action::StepUser;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;

use super::{Ending, Launch};

const ATTACHMENT_SPACE: usize = rustix::cmsg_space!(ScmRights(3));

/// From the engine.
#[derive(Serialize, Deserialize)]
pub(super) enum Order<L = Launch> {
    /// Comes with the pipes for stdout, stderr and perhaps stdin.
    Start(L, Option<StepUser>),
    /// Kill the tree. One that crosses with [`Notice::Ended`] is ignored.
    Stop,
}

/// From the guardian.
#[derive(Serialize, Deserialize)]
pub(super) enum Notice {
    /// Sent before the process starts, so without it nothing has run.
    Accepted,
    /// The main process has exited, and others are still there.
    Lingering,
    Ended(Ending),
}

pub(super) struct Link {
    socket: UnixStream,
    received: Vec<u8>,
    attached: Vec<OwnedFd>,
}

impl Link {
    pub(super) fn new(socket: std::os::unix::net::UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { socket: UnixStream::from_std(socket)?, received: Vec::new(), attached: Vec::new() })
    }

    pub(super) async fn send(
        &mut self,
        message: &impl Serialize,
        pipes: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        let send_start = || {
            let mut space = [MaybeUninit::uninit(); ATTACHMENT_SPACE];
            let mut attachments = SendAncillaryBuffer::new(&mut space);
            if !pipes.is_empty() {
                attachments.push(SendAncillaryMessage::ScmRights(pipes));
            }
            Ok(sendmsg(&self.socket, &[IoSlice::new(&line)], &mut attachments, SendFlags::empty())?)
        };
        let sent = self.socket.async_io(Interest::WRITABLE, send_start).await?;
        self.socket.write_all(&line[sent..]).await
    }

    /// The next message, or an error once the other side has gone. Dropping the future loses nothing.
    pub(super) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut searched = 0;
        loop {
            if let Some(at) = self.received[searched..].iter().position(|&byte| byte == b'\n') {
                let line = self.received.drain(..=searched + at);
                return Ok(serde_json::from_slice(line.as_slice())?);
            }
            searched = self.received.len();
            let read = || read_some(&self.socket, &mut self.received, &mut self.attached);
            self.socket.async_io(Interest::READABLE, read).await?;
        }
    }

    /// The pipes that came with the messages so far.
    pub(super) fn take_pipes(&mut self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.attached)
    }
}

fn read_some(socket: &UnixStream, received: &mut Vec<u8>, attached: &mut Vec<OwnedFd>) -> io::Result<()> {
    let mut bytes = [0; 8192];
    let mut space = [MaybeUninit::uninit(); ATTACHMENT_SPACE];
    let mut attachments = RecvAncillaryBuffer::new(&mut space);
    let read =
        recvmsg(socket, &mut [IoSliceMut::new(&mut bytes)], &mut attachments, RecvFlags::empty())?.bytes;
    if read == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    received.extend_from_slice(&bytes[..read]);
    for attachment in attachments.drain() {
        if let RecvAncillaryMessage::ScmRights(pipes) = attachment {
            for pipe in pipes {
                fcntl_setfd(&pipe, FdFlags::CLOEXEC)?;
                attached.push(pipe);
            }
        }
    }
    Ok(())
}
