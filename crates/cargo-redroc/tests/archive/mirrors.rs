//! Tests where the mirror, its proxy and its credentials come from.

use crate::*;

/// A command that is given no mirror.
fn plain(machine: &Machine, arguments: &str) -> Command {
    let mut command = machine.redroc(arguments);
    command.env_remove("REDROC_MIRROR");
    command
}

#[test]
fn a_mirror_is_given_once_and_remembered_if_it_works() {
    let machine = Machine::with([Deb::new("hello", "1").file("hello", b"")]);
    let no_mirror = ["names no mirror", "--mirror", "install HIP", HIP];
    fails(&mut plain(&machine, "fetch"), &no_mirror);
    fails(&mut plain(&machine, "--mirror debian fetch"), &["`debian` is not a URL"]);
    let mistyped = format!("--mirror {}x fetch --deb hello", machine.mirror());
    fails(&mut plain(&machine, &mistyped), &["no suite of"]);
    fails(&mut plain(&machine, "fetch"), &no_mirror);

    root(&mut plain(&machine, &format!("--mirror {} fetch", machine.mirror())));
    fails(&mut plain(&machine, &mistyped), &["no suite of"]);
    assert!(root(&mut plain(&machine, "fetch --deb hello")).join("hello").exists());
}

#[test]
fn apts_mirror_is_taken_where_it_is_debians() {
    let forms = [
        ("apt/sources.list", "# deb URL/x/debian sid main\ndeb [arch=amd64] URL/ sid main # comment"),
        ("apt/sources.list.d/a.sources", "Types: deb\nURIs: URL\nSuites: a b\nComponents: main\n"),
        ("apt/sources.list.d/a.list", "deb mirror+file:LIST sid main"),
    ];
    for (file, text) in forms {
        let machine = Machine::with([]);
        let url = machine.mirror();
        let others = format!(
            "deb [signed-by=/vendor.gpg] {url}/vendor/debian a main\ndeb {url}/ubuntu a main\ndeb-src {url} a main"
        );
        machine.write("apt/sources.list.d/0.list", others);
        fails(&mut plain(&machine, "fetch"), &["names no mirror"]);

        machine.write("debian.list", format!("# mirrors\n{url}\tpriority:1\n"));
        machine.write(file, text.replace("URL", &url).replace("LIST", machine.path("debian.list").to_str().unwrap()));
        assert_eq!(hip_in(&root(&mut plain(&machine, "fetch"))), "7.2.1-1", "{file}");
    }
}

#[test]
fn the_proxy_comes_from_apts_settings_or_else_the_variables() {
    let machine = Machine::with([]);
    let proxy = server::Server::new(machine.path("served"));
    let proxy_url = format!("http://{}", proxy.address);
    // `lock` reads the index each time.
    let uses_proxy = |variables: &[(&str, &str)]| {
        succeeds(machine.redroc("lock").envs(variables.iter().copied()), &[]);
        let through_proxy = !proxy.take_requests(&machine.mirror()).is_empty();
        assert_eq!(machine.server.take_requests("/").is_empty(), through_proxy);
        through_proxy
    };
    assert!(uses_proxy(&[("http_proxy", &proxy_url)]));
    assert!(!uses_proxy(&[("https_proxy", &proxy_url)]));
    assert!(!uses_proxy(&[("http_proxy", &proxy_url), ("no_proxy", "other.test, 127.0.0.1")]));
    machine.write("apt/apt.conf.d/01proxy", format!("Acquire::http {{ Proxy \"{proxy_url}\"; }};"));
    assert!(uses_proxy(&[]));
    machine.write("apt/apt.conf.d/02direct", "Acquire::http::Proxy::127.0.0.1 \"DIRECT\";");
    assert!(!uses_proxy(&[("http_proxy", &proxy_url)]));
}

#[test]
fn credentials_are_sent_but_neither_shown_nor_saved() {
    let machine = Machine::with([]);
    let sent = || machine.server.take_requests("InRelease").remove(0).authorization;
    // This is `me:p@ss` in Base64.
    let expected = Some("Basic bWU6cEBzcw==".to_owned());

    let output = machine.redroc("lock").env("REDROC_MIRROR", machine.mirror().replace("//", "//me:p%40ss@")).output();
    assert!(!String::from_utf8(output.unwrap().stderr).unwrap().contains("me:p"));
    assert_eq!(sent(), expected);
    succeeds(&mut plain(&machine, "lock"), &[]);
    assert_eq!(sent(), None);

    machine.write("apt/auth.conf.d/a.conf", format!("machine {} login me password p@ss", machine.mirror()));
    succeeds(&mut plain(&machine, "lock"), &[]);
    assert_eq!(sent(), expected);
}
