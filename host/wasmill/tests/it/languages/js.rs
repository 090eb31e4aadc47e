//! What is special to JavaScript. `guest-sdk/js/tests` has what one module can show, npm packages included.

use super::call_in;
use crate::support::{Folder, Process};

fn project(language: &str) -> Folder {
    let folder = Folder::new();
    folder.call(&format!("new shop --lang {language}"), 0);
    folder
}

#[test]
fn an_exception_names_the_authors_typescript_files_and_lines() {
    let folder = project("ts");
    folder.write(
        "shop/the rules.ts",
        "interface Order {
            amount: bigint;
        }

        export function judge(order: Order): void {
            console.log('judging', order);
            if (order.amount > 100n) throw new RangeError('too dear');
        }",
    );
    folder.write(
        "shop/operator.ts",
        "import { operator, t } from 'wasmill-sdk';
        import { judge } from './the rules.ts';
        console.warn('loaded');
        export default operator((step) => {
            step.onRow({ amount: t.int64 }, (order) => {
                judge(order);
            });
        });",
    );
    call_in(&folder, "shop", "js", "build", 0);
    let failed = call_in(&folder, "shop", "js", "run job.toml", 1);
    failed.says(&["RangeError: too dear", "at judge (the rules.ts:7)", "at operator.ts:6"]);
    failed.says(&["loaded", "judging {amount: 40n}"]);
    assert!(!failed.stderr.contains("wasmill-sdk"), "{}", failed.stderr);
}

#[test]
fn a_build_that_fails_says_where_and_why() {
    let folder = project("js");
    for (source, words) in [
        ("\nimport 'node:fs';", &["\"node:fs\" is built into Node.js", "operator.js:2"][..]),
        ("import 'left-out';", &["left-out", "npm install"]),
        ("\n\nexport default (;", &["operator.js:3"]),
        ("export default 1;\nthrow new Error('too early');", &["too early", "at operator.js:2"]),
        ("export default () => {};", &["the default export must be `operator(...)` or `aggregate(...)`"]),
    ] {
        folder.write("shop/operator.js", source);
        call_in(&folder, "shop", "js", "build", 1).says(words);
        assert!(!folder.path("shop/shop.wasm").exists());
    }
}

#[test]
fn a_missing_tool_is_refused_with_the_way_to_install_it() {
    let folder = project("js");
    let refusal = |path: &str| {
        Process::start(folder.command("build shop").env("PATH", path).env("XDG_CACHE_HOME", folder.path("empty")))
            .finish(2)
    };
    refusal("").says(&["Node.js 18 or later", "apt install nodejs"]);
    refusal(&super::tools_path("js")).says(&["npm install --save-dev", "esbuild@", "componentize-qjs@"]);
}
