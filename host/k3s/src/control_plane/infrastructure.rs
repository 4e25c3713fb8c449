//! The infrastructure provider's objects, whose kinds are known only at run time.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use keyway_api::capi::Reference;
use keyway_api::meta::{annotation, is_object_name};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::condition::Why;
use crate::context::{Context, Result, find};

const CLONED_FROM_NAME: &str = "cluster.x-k8s.io/cloned-from-name";
const CLONED_FROM_KIND: &str = "cluster.x-k8s.io/cloned-from-groupkind";
/// A CRD's labels that list its versions for each contract, newest first.
const CONTRACTS: [&str; 2] = ["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];

/// An object with the way to write it.
pub(super) struct Foreign {
    pub api: Api<DynamicObject>,
    pub object: DynamicObject,
}

/// A reference has no version. The kind's CRD tells which one follows the contract.
async fn resolve(cx: &Context, group: &str, kind: &str) -> Result<ApiResource> {
    let at = |version| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let name = format!("{}.{group}", at("").plural);
    let crds = Api::<CustomResourceDefinition>::all(cx.client.clone());
    let crd = match is_object_name(&name) {
        true => crds.get_metadata_opt(&name).await?,
        false => None,
    };
    let versions = crd
        .as_ref()
        .and_then(|crd| CONTRACTS.iter().find_map(|label| crd.labels().get(*label)));
    let newest = versions.and_then(|all| {
        all.split('_')
            .max_by_key(|version| kube::core::Version::parse(version).generation())
    });
    let missing = format!(
        "there is no CRD {name} with the label {}: install the infrastructure provider",
        CONTRACTS[0]
    );
    Ok(at(newest.ok_or(Why::new("TemplateMissing", missing))?))
}

impl Foreign {
    pub async fn get(cx: &Context, namespace: &str, reference: &Reference) -> Result<Option<Self>> {
        let resource = resolve(cx, &reference.api_group, &reference.kind).await?;
        let api = Api::namespaced_with(cx.client.clone(), namespace, &resource);
        let object = find(&api, &reference.name).await?;
        Ok(object.map(|object| Self { api, object }))
    }

    /// Whether it was made from another template than `template`.
    pub fn differs_from(&self, template: &Reference) -> bool {
        let differs = |(name, wanted): &(String, String)| {
            annotation(&self.object, name).is_some_and(|value| value != wanted)
        };
        origin(template).iter().any(differs)
    }

    /// Creates an object from this template, which `template` names. `metadata` adds to the template's.
    pub async fn instantiate(
        &self,
        cx: &Context,
        template: &Reference,
        mut metadata: ObjectMeta,
    ) -> Result<Self> {
        let resource = resolve(cx, &template.api_group, &instance_kind(template)).await?;
        let content = &self.object.data["spec"]["template"];
        let theirs: ObjectMeta =
            serde_json::from_value(content["metadata"].clone()).unwrap_or_default();
        let labels = [theirs.labels, metadata.labels];
        metadata.labels = Some(labels.into_iter().flatten().flatten().collect());
        let annotations = [
            theirs.annotations,
            metadata.annotations,
            Some(origin(template).into()),
        ];
        metadata.annotations = Some(annotations.into_iter().flatten().flatten().collect());

        let spec = content.get("spec").cloned().unwrap_or(json!({}));
        let object = DynamicObject {
            metadata,
            ..DynamicObject::new("", &resource).data(json!({"spec": spec}))
        };
        let api = Api::namespaced_with(
            cx.client.clone(),
            &self.object.namespace().unwrap_or_default(),
            &resource,
        );
        let object = api.create(&PostParams::default(), &object).await?;
        Ok(Self { api, object })
    }
}

/// The kind of the objects that are made from `template`.
pub(super) fn instance_kind(template: &Reference) -> String {
    template
        .kind
        .strip_suffix("Template")
        .unwrap_or(&template.kind)
        .into()
}

fn origin(template: &Reference) -> [(String, String); 2] {
    [
        (CLONED_FROM_NAME.into(), template.name.clone()),
        (
            CLONED_FROM_KIND.into(),
            format!("{}.{}", template.kind, template.api_group),
        ),
    ]
}
