"""Six unrelated sets of tools over invented data, written as a user would write them."""

from collections.abc import Callable, Mapping
from datetime import date, timedelta
from typing import Any, Literal

Record = dict[str, Any]


def _find(table: Mapping[str, Any], key: str, what: str) -> Any:
    for name, value in table.items():
        if name.lower() == str(key).strip().lower():
            return value
    raise ValueError(f"No {what} {key!r} was found.")


# A shop


def get_order(order_id: str) -> Record:
    """Return an order's details."""
    if order_id.isdigit():
        raise ValueError(f"Order ids start with 'A-', as in A-{order_id}.")
    orders = {
        "A-1042": {"customer_id": "C7", "sku": "LMP-3", "quantity": 2, "status": "shipped"},
        "A-1043": {"customer_id": "C9", "sku": "KTL-8", "quantity": 1, "status": "cancelled"},
        "A-2210": {"customer_id": "C4", "sku": "RUG-5", "quantity": 3, "status": "packing"},
    }
    return dict(_find(orders, order_id, "order"))


def get_customer(customer_id: str) -> Record:
    """Return a customer's name, email address and city."""
    customers = {
        "C7": {"name": "Mira Holt", "email": "mira@holt.example", "city": "Tromsø"},
        "C9": {"name": "Jonas Peck", "email": "jp@peck.example", "city": "Ghent"},
        "C4": {"name": "Ola Brandt", "email": "ola@brandt.example", "city": "Porto"},
    }
    return dict(_find(customers, customer_id, "customer"))


def get_product(sku: str) -> Record:
    """Return a product's name, price and stock."""
    products = {
        "LMP-3": {"name": "Desk lamp", "price_eur": 34.5, "in_stock": 17},
        "KTL-8": {"name": "Steel kettle", "price_eur": 58.9, "in_stock": 0},
        "RUG-5": {"name": "Wool rug", "price_eur": 129, "in_stock": 46},
    }
    return dict(_find(products, sku, "product"))


def shipping_quote(country: str, weight_kg: float, express: bool = False) -> Record:
    """Quote the cost of sending a parcel."""
    return {"country": country, "cost_eur": round((4.3 + 1.7 * weight_kg) * (1 + express), 2)}


# Travel


def find_flights(origin: str, destination: str) -> list[Record]:
    """List today's flights between two cities."""
    flights = {
        "Oslo-Rome": [
            {"flight": "NV210", "departs": "07:15", "price_eur": 184},
            {"flight": "NV388", "departs": "16:40", "price_eur": 121},
        ],
        "Lisbon-Vienna": [{"flight": "TQ905", "departs": "11:25", "price_eur": 240}],
    }
    return flights.get(f"{origin.title()}-{destination.title()}", [])


def book_flight(flight: str, passenger: str, seats: int = 1) -> Record:
    """Book seats on a flight, given its number."""
    code = _find({"NV210": "KX4", "NV388": "PW7", "TQ905": "HD2"}, flight, "flight")
    return {"reference": f"{code}{seats}Z", "passenger": passenger, "seats": seats}


def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> Record:
    """Current weather in a city. Give the city's English name."""
    if city.strip().upper() == "NYC":
        raise ValueError("Abbreviations are not accepted. Use the city's full name.")
    cities = {"Rome": 25, "Oslo": -5, "Vienna": 10, "New York": 15, "New York City": 15}
    degrees = _find(cities, city, "city")
    return {"temperature": degrees if unit == "celsius" else degrees * 9 // 5 + 32, "unit": unit}


def convert_currency(amount: float, source: str, target: str) -> float:
    """Convert money between currencies, given as codes such as EUR."""
    rates = {"EUR": 1, "USD": 1.25, "JPY": 171, "CNY": 8.4}
    rate: float = _find(rates, target, "currency") / _find(rates, source, "currency")
    return round(amount * rate, 2)


# An office


def find_employee(name: str) -> Record:
    """Find an employee by name."""
    people = {
        "Priya Nair": {"id": 311, "team": "Design", "manager": "Tom Weiss", "phone": "555-0142"},
        "Tom Weiss": {"id": 208, "team": "Product", "manager": "Ada Kroll", "phone": "555-0177"},
        "王磊": {"id": 415, "team": "Finance", "manager": "Tom Weiss", "phone": "555-0163"},
    }
    return dict(_find(people, name, "employee"))


def leave_balance(employee_id: int) -> Record:
    """How many days of leave an employee has left."""
    return {"days_left": _find({"311": 13, "208": 22, "415": 9}, str(employee_id), "employee id")}


def reserve_room(room: str, hour: int, people: int) -> Record:
    """Reserve a meeting room for today. The hour is from 0 to 23."""
    if room.lower() == "cedar":
        raise ValueError("Cedar is closed for repairs. Maple is free all day.")
    return {"room": room, "confirmation": f"R-{hour * 37 + people}"}


def add_days(start: str, days: int) -> str:
    """The date a number of days after a start date, both as YYYY-MM-DD."""
    return str(date.fromisoformat(start) + timedelta(days))


# A library


def search_books(title: str) -> list[Record]:
    """Search the catalogue by title."""
    books = [
        {"book_id": 71, "title": "The Salt Orchard", "author": "Nell Varga", "year": 1987},
        {"book_id": 94, "title": "Winter Engines", "author": "Idris Cole", "year": 2011},
        {"book_id": 58, "title": "河边的灯", "author": "林晚秋", "year": 2003},
    ]
    return [book for book in books if title.strip("《》").lower() in str(book["title"]).lower()]


def check_availability(book_id: int) -> Record:
    """Say how many copies of a book are free, and on which shelf."""
    copies = {"71": (4, "F-12"), "94": (0, "S-30"), "58": (6, "C-27")}
    free, shelf = _find(copies, str(book_id), "book id")
    return {"copies_free": free, "shelf": shelf}


def get_member(card: str) -> Record:
    """Return a member's account, given the card number."""
    members = {
        "M-300": {"name": "Ruth Okafor", "loans": 3, "fines_usd": 7.25},
        "M-415": {"name": "Leo Marsh", "loans": 8, "fines_usd": 12.6},
    }
    return dict(_find(members, card, "card"))


def renew_loan(card: str, book_id: int, weeks: int) -> Record:
    """Extend a member's loan of a book."""
    if weeks > 3:
        raise ValueError("A loan can be extended by at most 3 weeks.")
    return {"card": card, "renewal_code": f"RN{book_id * 10 + weeks}"}


# Servers


def get_service(name: str) -> Record:
    """Show which host a service runs on, its version and the team that owns it."""
    if name.lower() in ("auth", "auth service"):
        raise ValueError("Unknown service. Did you mean 'auth-gateway'?")
    services = {
        "billing": {"host": "node-14", "version": "3.8.1", "team": "payments"},
        "search": {"host": "node-22", "version": "7.0.4", "team": "discovery"},
        "auth-gateway": {"host": "node-09", "version": "2.11.6", "team": "identity"},
    }
    return dict(_find(services, name, "service"))


def host_metrics(host: str) -> Record:
    """Current load of a host."""
    hosts = {"node-14": (83, 41), "node-22": (27, 68), "node-09": (52, 95)}
    cpu, disk = _find(hosts, host, "host")
    return {"cpu_percent": cpu, "disk_percent": disk}


def on_call(team: str) -> str:
    """Who is on call for a team."""
    people = {"payments": "Sana Idowu", "discovery": "Piet Lang", "identity": "Rosa Quint"}
    return str(_find(people, team, "team"))


def open_ticket(title: str, priority: Literal["low", "normal", "high"]) -> Record:
    """Open a support ticket."""
    return {"ticket": {"low": "T-5081", "normal": "T-6114", "high": "T-7293"}[priority]}


def count_log_lines(service: str, level: Literal["info", "warning", "error"], hours: int) -> int:
    """Count a service's log lines of one level in the last hours."""
    return hours * {"info": 911, "warning": 53, "error": 19}[level] + len(service)


# A kitchen


def get_recipe(dish: str) -> Record:
    """Return a recipe from the house cookbook."""
    recipes = {
        "harvest stew": {"minutes": 95, "serves": 6, "main_ingredient": "parsnip"},
        "sunrise bowl": {"minutes": 12, "serves": 2, "main_ingredient": "millet"},
        "外婆炖菜": {"minutes": 70, "serves": 4, "main_ingredient": "lotus root"},
    }
    return dict(_find(recipes, dish, "recipe"))


def pantry_stock(ingredient: str) -> Record:
    """How much of an ingredient is in the pantry."""
    if ingredient.lower() == "cilantro":
        raise ValueError("The pantry uses British names. Try 'coriander'.")
    stock = {"parsnip": 640, "millet": 1150, "lotus root": 380, "coriander": 45, "rice": 2300}
    return {"ingredient": ingredient, "grams": _find(stock, ingredient, "ingredient")}


def order_groceries(items: list[str], deliver_today: bool = False) -> Record:
    """Order groceries from the supplier."""
    return {"order_number": f"G{len(items)}{'88' if deliver_today else '41'}", "items": items}


TOOLSETS: dict[str, list[Callable[..., Any]]] = {
    "shop": [get_order, get_customer, get_product, shipping_quote],
    "travel": [find_flights, book_flight, get_weather, convert_currency],
    "office": [find_employee, leave_balance, reserve_room, add_days],
    "library": [search_books, check_availability, get_member, renew_loan],
    "servers": [get_service, host_metrics, on_call, open_ticket, count_log_lines],
    "kitchen": [get_recipe, pantry_stock, order_groceries],
}
