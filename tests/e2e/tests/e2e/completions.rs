//! `keyway completions`, in a real shell.

use std::process::Command;

use anyhow::Result;
use keyway_e2e::program;
use keyway_lab::Run;

#[test]
fn bash_completes_a_flag() -> Result<()> {
    let script = r#"eval "$("$0" completions bash)"
        COMP_WORDS=(keyway controller --metr) COMP_CWORD=2
        _keyway keyway --metr controller
        echo "${COMPREPLY[@]}""#;
    let mut bash = Command::new("bash");
    let completed = bash.args(["-c", script]).arg(program("keyway")?).run()?;
    assert_eq!(completed, "--metrics-addr");
    Ok(())
}
