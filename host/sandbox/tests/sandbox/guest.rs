//! Builds a plugin around a few instructions.
//!
//! Its memory starts with zeros, which read as `ok` and as empty lists and strings.
//! Answers from the host land at 128, and `text` is at 1024.

use std::sync::Arc;

use bytes::Bytes;
use keyway_model::Context;
use keyway_sandbox::{Changes, Error, Limits, Plugin, Sandbox, WIT_VERSION, componentize};
use serde_json::{Value, json};
use wit_component::{StringEncoding, embed_component_metadata};

use crate::machine::Machine;

pub struct Guest {
    pub version: &'static str,
    pub description: Value,
    /// More imports and functions.
    pub items: &'static str,
    pub text: &'static str,
    /// Each runs first in the export of its name, and may `return` another answer.
    pub describe: &'static str,
    pub resolve: &'static str,
    pub check: &'static str,
    pub apply: &'static str,
}

impl Default for Guest {
    fn default() -> Self {
        Self {
            version: WIT_VERSION,
            description: json!({ "name": "guest", "version": "1.0.0", "role": "step" }),
            items: "",
            text: "",
            describe: "",
            resolve: "",
            check: "",
            apply: "",
        }
    }
}

impl Guest {
    pub fn applying(apply: &'static str) -> Self {
        Self {
            apply,
            ..Self::default()
        }
    }

    pub fn core_module(&self) -> Vec<u8> {
        let Self {
            version,
            items,
            text,
            describe,
            resolve,
            check,
            apply,
            ..
        } = self;
        let description = self.description.to_string();
        let escaped: String = description
            .bytes()
            .map(|byte| format!("\\{byte:02x}"))
            .collect();
        let (host, length) = (
            format!("\"keyway:plugin/host@{version}\""),
            description.len(),
        );
        let mut module = wat::parse_str(format!(
            r#"(module
            (import {host} "log" (func $log (param i32 i32)))
            (import {host} "query" (func $query (param i32 i32 i32)))
            (import {host} "read" (func $read (param i32 i32 i32)))
            (import {host} "secret" (func $secret (param i32 i32 i32)))
            (import {host} "[method]changes.write" (func $write (param i32 i32 i32 i32 i32 i32 i32)))
            (import {host} "[method]changes.link" (func $link (param i32 i32 i32 i32 i32)))
            (import {host} "[method]changes.again" (func $again (param i32)))
            (import {host} "[resource-drop]changes" (func $drop (param i32)))
            {items}
            (memory (export "memory") 256)
            (data (i32.const 1024) "{text}")
            (data (i32.const 2048) "{{}}")
            (data (i32.const 4096) "{escaped}")
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) i32.const 0x800000)
            (func $pair (param $at i32) (param $start i32) (param $length i32)
              (i32.store (local.get $at) (local.get $start))
              (i32.store offset=4 (local.get $at) (local.get $length)))
            (func (export "describe") (result i32)
              {describe} (call $pair (i32.const 64) (i32.const 4096) (i32.const {length})) i32.const 64)
            (func (export "resolve") (param i32 i32) (result i32)
              (call $pair (i32.const 68) (i32.const 2048) (i32.const 2)) {resolve} i32.const 64)
            (func (export "check") (param i32 i32) (result i32) {check} i32.const 0)
            (func $apply (export "apply") (param $context i32) (param $length i32) (param $out i32) (result i32)
              {apply} (call $drop (local.get $out)) i32.const 0)
            (func (export "upgrade") (param i32 i32 i32 i32 i32) (result i32)
              (call $apply (local.get 2) (local.get 3) (local.get 4)))
            (func (export "reset") (param i32 i32 i32) (result i32) (call $drop (local.get 2)) i32.const 0))"#
        ))
        .unwrap();

        let mut wit = wit_parser::Resolve::new();
        let contract = include_str!("../../../../wit/plugin.wit").replace(WIT_VERSION, version);
        wit.push_str("plugin.wit", &contract).unwrap();
        let wasi = include_str!("wasi.wit").replace("plugin@0.1.0", &format!("plugin@{version}"));
        let package = wit.push_str("wasi.wit", &wasi).unwrap();
        let world = wit.select_world(&[package], None).unwrap();
        embed_component_metadata(&mut module, &wit, world, StringEncoding::UTF8, false).unwrap();
        module
    }

    pub fn component(&self) -> Bytes {
        componentize(&self.core_module()).unwrap().into()
    }

    pub async fn load(&self) -> Result<Arc<Plugin>, Error> {
        self.load_within(Limits::default()).await
    }

    pub async fn load_within(&self, limits: Limits) -> Result<Arc<Plugin>, Error> {
        Sandbox::with_limits(None, limits)
            .unwrap()
            .load(self.component())
            .await
    }

    pub async fn apply(&self, machine: &Arc<Machine>) -> Result<Changes, Error> {
        self.load()
            .await
            .unwrap()
            .apply(&Context::default(), machine.clone())
            .await
    }

    /// How `apply` fails within `limits`.
    pub async fn failure(&self, limits: Limits) -> Error {
        let plugin = self.load_within(limits).await.unwrap();
        plugin
            .apply(&Context::default(), Machine::new())
            .await
            .err()
            .unwrap()
    }
}
