"""A server that is slow, fails, or goes away."""

from playwright.sync_api import expect

from browser import button, card


def test_a_slow_answer_then_a_failure_then_the_data(page, visit, watch):
    watch.tolerated.append("503")
    held = []
    page.route("**/health/shop*", lambda route: held.append(route))
    with page.expect_request("**/health/shop*"):
        visit("main/tables/shop:orders")
    expect(page.get_by_label("Loading")).to_be_visible()

    refusal = {"error": "the root cannot be read", "code": "service_unavailable"}
    held[0].fulfill(status=503, json=refusal)
    expect(page.get_by_role("main")).to_contain_text("The root cannot be read.")
    page.unroute_all()
    expect(card(page, "Health")).to_be_visible()

    page.route("**/health/shop*", lambda route: route.fulfill(status=503, json=refusal))
    expect(page.get_by_role("main")).to_contain_text("This is out of date")
    expect(card(page, "Health")).to_be_visible()


def test_a_hidden_tab_asks_for_nothing(page, visit):
    page.clock.install()
    visit("main")
    expect(card(page, "Totals")).to_be_visible()
    expect(page.get_by_label("Loading")).to_have_count(0)
    # A headless browser never hides a tab.
    set_hidden = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(set_hidden, True)
    page.evaluate("() => { const real = fetch; window.calls = 0; fetch = (...given) => (calls++, real(...given)) }")
    page.clock.run_for(120_000)
    assert page.evaluate("calls") == 0
    page.evaluate(set_hidden, False)
    assert page.evaluate("calls") > 0


def test_a_server_goes_away_and_comes_back(page, server, visit, watch):
    watch.tolerated += ["ERR_CONNECTION", "ERR_EMPTY_RESPONSE", "503"]
    visit("main")
    expect(button(page, "Optimize all…")).to_be_visible()
    expect(page.get_by_role("link", name="shop:orders")).to_be_visible()
    banner = page.get_by_text("The server is not answering")
    server.stop()
    try:
        expect(banner).to_be_visible()
        page.get_by_role("link", name="shop:orders").click()
        expect(page.get_by_role("main")).to_contain_text("This could not be loaded")

        server.start(operations=False)
        expect(card(page, "Health")).to_be_visible()
        expect(banner).to_have_count(0)
        page.get_by_role("link", name="Overview").click()
        expect(page.get_by_role("main")).to_contain_text("This server runs no operations")
        expect(button(page, "Optimize all…")).to_have_count(0)
    finally:
        server.stop()
        server.start()
    expect(button(page, "Optimize all…")).to_be_visible()
